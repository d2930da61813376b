BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE nbsaga_inbox (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	json TEXT NOT NULL, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES nbsaga_runs (number) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "nbsaga_inbox" VALUES(5,0,'{"kind":"event","type":"go","payload":{"$tuple":["first",1]},"id":"9775a89f408abaa0"}');
INSERT INTO "nbsaga_inbox" VALUES(5,1,'{"kind":"event","type":"go","payload":{"$tuple":["second",2]},"id":"33fb2b5021589745"}');
INSERT INTO "nbsaga_inbox" VALUES(8,0,'{"kind":"terminate","type":null,"payload":true,"id":"eb5aad0fdc95a298"}');
CREATE TABLE nbsaga_pages (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	json TEXT NOT NULL, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES nbsaga_runs (number) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "nbsaga_pages" VALUES(1,0,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(1,1,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494543512278,"run_started",0,null,0,null,null],[1798842494551554868,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798842494551584458,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,2,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494552993368,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798842494553027198,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,3,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494554852508,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798842494554868208,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,4,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494555915028,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798842494555928178,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,5,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494556826598,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798842494556840388,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,6,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494557613748,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798842494557622958,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,7,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494558472268,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798842494558485738,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,8,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494559157158,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494559263818,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,9,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494560025818,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,10,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494560618528,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494560636228,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,11,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494561443278,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798842494561457658,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,12,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494563302788,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798842494563318228,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,13,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494564220868,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798842494564231898,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,14,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494564867948,"fault_injected",6,"do",1,{"$tuple":["load:slow","slow"]},null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,15,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494566695568,"attempt_ok",6,"do",1,null,{"$tuple":["load"]}],[1798842494566710708,"step_complete",6,"do",0,"''load''",{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,16,'{"owner":null,"inbox":0,"entries":[[1798842494567547258,"workflow_returned",0,null,0,"<redacted>",{"$tuple":[{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]},"rates.csv",[]]}]}],[1798842494567637238,"run_ended",0,null,0,"complete",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,0,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(2,1,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494570949128,"run_started",0,null,0,null,null],[1798842494571108508,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798842494571118858,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,2,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494571951558,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798842494571975498,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,3,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494572922028,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798842494572930928,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,4,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494573736488,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798842494573744088,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,5,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494574512998,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798842494574524308,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,6,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494575132538,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798842494575140298,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,7,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494575795548,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798842494575805448,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,8,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494576406198,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494576503428,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,9,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494577262208,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,10,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494577850768,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494577872248,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,11,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494578645418,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798842494578657178,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,12,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494580441548,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798842494580454488,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,13,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494581190408,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798842494581200778,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,14,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494582178588,"fault_injected",6,"do",1,{"$tuple":["load:lost-reply","lost-reply"]},null],[1798842494582198138,"attempt_error",6,"do",1,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}],[1798842494582254328,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,15,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494582959588,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,16,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494583595568,"fault_injected",6,"do",2,{"$tuple":["load:lost-reply","lost-reply"]},null],[1798842494583612648,"attempt_error",6,"do",2,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}],[1798842494583621868,"step_failed",6,"do",0,"InjectedError: step ''load'' took effect, but its reply was lost",{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,17,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494584318078,"workflow_failed",6,null,0,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,18,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494584973018,"rollback_started",0,null,0,null,null],[1798842494584993588,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,19,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494585664268,"attempt_ok",3,"undo",1,null,null],[1798842494585674198,"undo_done",3,"undo",0,"''undo book south''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,20,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494586308088,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,21,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494586952518,"attempt_ok",2,"undo",1,null,null],[1798842494586962178,"undo_done",2,"undo",0,"''undo book north''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,22,'{"owner":null,"inbox":0,"entries":[[1798842494587578848,"run_ended",0,null,0,"rolled_back",null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,0,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(3,1,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494590004358,"run_started",0,null,0,null,null],[1798842494590199678,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798842494590209058,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,2,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494595458728,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798842494595492528,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,3,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494596717648,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798842494596729898,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,4,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494597576628,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798842494597585788,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,5,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494598362838,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798842494598372538,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,6,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494598992718,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798842494599001018,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,7,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494599664388,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798842494599673878,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,8,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494600266378,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494600356978,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,9,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494601066558,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,10,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494601728548,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494601744518,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,11,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494602518838,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798842494602530488,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,12,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494604371158,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798842494604390258,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,13,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494605190718,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798842494605199438,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,14,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494605867268,"fault_injected",6,"do",1,{"$tuple":["load:timeout","timeout"]},null],[1798842494605896118,"attempt_timeout",6,"do",1,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}],[1798842494605950028,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,15,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494606701058,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,16,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494607300368,"fault_injected",6,"do",2,{"$tuple":["load:timeout","timeout"]},null],[1798842494607325778,"attempt_timeout",6,"do",2,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}],[1798842494607336218,"step_failed",6,"do",0,"StepTimeoutError: step ''load'' timed out",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,17,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494608018138,"workflow_failed",6,null,0,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,18,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494608672128,"rollback_started",0,null,0,null,null],[1798842494608694388,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,19,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494609256118,"fault_injected",3,"undo",1,{"$tuple":["undo:book","error"]},null],[1798842494609282918,"attempt_error",3,"undo",1,"InjectedError: the rollback of step ''book'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"the rollback of step ''book'' failed before it was called","args":["the rollback of step ''book'' failed before it was called"],"attributes":{"injected":true}}}],[1798842494609296768,"undo_failed",3,"undo",0,"InjectedError: the rollback of step ''book'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"the rollback of step ''book'' failed before it was called","args":["the rollback of step ''book'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,20,'{"owner":null,"inbox":0,"entries":[[1798842494609910428,"run_ended",0,null,0,"stuck",null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,21,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494611042668,"rollback_started",0,null,0,null,{"$tuple":[2]}],[1798842494611042668,"undo_skipped",3,"undo",0,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,22,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494613356618,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,23,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494614015598,"attempt_error",2,"undo",1,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}],[1798842494614033788,"undo_failed",2,"undo",0,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,24,'{"owner":null,"inbox":0,"entries":[[1798842494614715278,"run_ended",0,null,0,"stuck",null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,0,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(5,1,'{"owner":"148b6b1babd2ac1f","inbox":0,"entries":[[1798842494622492148,"run_started",0,null,0,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,2,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494652312558,"event_received",0,null,0,"go",{"$tuple":["first",1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,3,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494653374548,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798842494653407968,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,4,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494654333668,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798842494654360108,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,5,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494655434338,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798842494655443848,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,6,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494656275128,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798842494656287508,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,7,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494657129678,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798842494657142818,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,8,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494657841438,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798842494657850828,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,9,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494658607388,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798842494658618268,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,10,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494659236438,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494659333128,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,11,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494663579568,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,12,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494664686608,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842494664706348,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,13,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494665562748,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798842494665576678,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,14,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494667502998,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798842494667519308,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,15,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494668918298,"step_started",6,"do",0,{"$tuple":["approval",1,"wait",false,false,"go",""]},{"$tuple":[5,null,"",{"_":"fa14b27e5f09"}]}],[1798842494668929498,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,16,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494669924428,"attempt_ok",6,"do",1,null,{"$tuple":[{"$tuple":["first",1]}]}],[1798842494669937138,"step_complete",6,"do",0,"(''first'', 1)",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,17,'{"owner":"148b6b1babd2ac1f","inbox":1,"entries":[[1798842494670701648,"step_started",7,"do",0,{"$tuple":["approval",2,"wait",false,false,"go",""]},{"$tuple":[6,null,"",{"_":"ebbc39aaf008"}]}],[1798842494670712938,"attempt_started",7,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,18,'{"owner":null,"inbox":1,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(6,0,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(6,1,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526833460738,"run_started",0,null,0,null,null],[1798842526839929118,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798842526839953898,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,2,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526841214538,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798842526841245388,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,3,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526842919968,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798842526842934338,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,4,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526843830238,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798842526843842468,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,5,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526844547168,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798842526844558438,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,6,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526845121778,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798842526845130328,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,7,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526845875138,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798842526845884438,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,8,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526846498428,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842526846600598,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,9,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526847229578,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,10,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526847863798,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842526847879728,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,11,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526848777208,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798842526848793338,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,12,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526850601508,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798842526850618698,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,13,'{"owner":"4c774abf8b08ef60","inbox":0,"entries":[[1798842526851434238,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798842526851445748,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,0,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(7,1,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528968014528,"run_started",0,null,0,null,null],[1798842528974549988,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798842528974577848,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,2,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528975892178,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798842528975926548,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,3,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528977609028,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798842528977624248,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,4,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528978547778,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798842528978559908,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,5,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528979330908,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798842528979342798,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,6,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528979942078,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798842528979951108,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,7,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528980620398,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798842528980629668,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,8,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528981179508,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842528981280268,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,9,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528981981988,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,10,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528982523808,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798842528982540288,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,11,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528983416798,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798842528983429848,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,12,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528985171508,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798842528985188658,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,13,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528985919978,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798842528985928748,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,14,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528986491138,"fault_injected",6,"do",1,{"$tuple":["load","error"]},null],[1798842528986521328,"attempt_error",6,"do",1,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}],[1798842528986576098,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,15,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528987133128,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,16,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528987590498,"fault_injected",6,"do",2,{"$tuple":["load","error"]},null],[1798842528987614048,"attempt_error",6,"do",2,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}],[1798842528987624308,"step_failed",6,"do",0,"InjectedError: step ''load'' failed before it was called",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,17,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528988162638,"workflow_failed",6,null,0,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,18,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528988754658,"rollback_started",0,null,0,null,null],[1798842528988774258,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,19,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528989356938,"attempt_ok",3,"undo",1,null,null],[1798842528989367498,"undo_done",3,"undo",0,"''undo book south''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,20,'{"owner":"403f71dbad85ee3e","inbox":0,"entries":[[1798842528989893888,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,0,'{"owner":"751205446a32103d","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(8,1,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531090426148,"run_started",0,null,0,null,null],[1798842531098261348,"step_started",1,"do",0,{"$tuple":["canary/start",1,"do",true,false,null,"canary"]},{"$tuple":[0,{},"",{}]}],[1798842531098287358,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,2,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531099301308,"attempt_ok",1,"do",1,null,{"$tuple":[null]}],[1798842531099318438,"step_complete",1,"do",0,null,{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,3,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531100051228,"step_started",2,"do",0,{"$tuple":["canary/probe",1,"do",false,false,null,"canary"]},{"$tuple":[1,null,"",{}]}],[1798842531100063548,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,4,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531100741648,"attempt_error",2,"do",1,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}],[1798842531100818188,"retry_scheduled",2,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,5,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531101522948,"attempt_started",2,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,6,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531102071108,"attempt_error",2,"do",2,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}],[1798842531102084188,"step_failed",2,"do",0,"ZeroDivisionError: division by zero",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,7,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531102814888,"scope_failed",2,null,0,{"$tuple":["ZeroDivisionError: division by zero","canary"]},{"$tuple":[1,1,1]}],[1798842531102845988,"undo_owed",1,"undo",0,null,null],[1798842531102902918,"attempt_started",1,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,8,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531103464818,"attempt_ok",1,"undo",1,null,null],[1798842531103475838,"undo_done",1,"undo",0,"1",null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,9,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531103991308,"scope_undone",0,null,0,"canary",{"$tuple":[0,1,1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,10,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531104672728,"step_started",3,"do",0,{"$tuple":["build",1,"do",true,false,null,""]},{"$tuple":[2,null,"",{}]}],[1798842531104684018,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,11,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531105213888,"attempt_ok",3,"do",1,null,{"$tuple":[null]}],[1798842531105225528,"step_complete",3,"do",0,null,{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,12,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531105753148,"committed",3,null,0,null,{"$tuple":[0,3,1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,13,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531106722208,"step_started",4,"do",0,{"$tuple":["point",1,"do",true,false,null,""]},{"$tuple":[3,null,"",{}]}],[1798842531106924878,"looked",4,"do",0,"<str>",{"$tuple":["v1"]}],[1798842531106932638,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,14,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531107555918,"attempt_ok",4,"do",1,null,{"$tuple":[null]}],[1798842531107652978,"looked_again",4,"do",0,"<list>",{"$tuple":[["v2"]]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,15,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531108146618,"step_complete",4,"do",0,null,{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,16,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531108858368,"step_started",5,"do",0,{"$tuple":["label",1,"do",true,false,null,""]},{"$tuple":[4,null,"",{"day":"1f14813f5a9d"}]}],[1798842531109201198,"looked",5,"do",0,"[PosixPath(''a/b.csv''), PurePosixPath(''/c''), PureWindowsPath(''C:/d''), np.int32(7), np.float32(0.5), Timestamp(''2024-10-27 12:00:00.000000001+0100'', tz=''Europe/Berlin''), Timedelta(''0 days 00:00:00.000000001''), NaT]",{"$tuple":[[{"$path":"a/b.csv"},{"$posix_path":"/c"},{"$windows_path":"C:\\d"},{"$numpy":["<i4",7]},{"$numpy":["<f4",0.5]},{"$timestamp":["2024-10-27T12:00:00.000000001+01:00","Europe/Berlin","ns"]},{"$pandas_timedelta":[1,"ns"]},{"$nat":null}]]}],[1798842531109208848,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,17,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531109935018,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798842531109948978,"step_complete",5,"do",0,null,{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,18,'{"owner":"751205446a32103d","inbox":0,"entries":[[1798842531110776478,"step_started",6,"do",0,{"$tuple":["announce",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798842531110786128,"attempt_started",6,"do",1,null,null]]}');
CREATE TABLE nbsaga_runs (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	format INTEGER NOT NULL, 
	saga TEXT NOT NULL, 
	status TEXT NOT NULL, 
	owner TEXT, 
	turn TEXT, 
	header TEXT NOT NULL, 
	UNIQUE (id)
);
INSERT INTO "nbsaga_runs" VALUES(1,'complete',2,'ship','complete',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"slow","phase":"do","times":null,"occurrence":null,"point":null,"delay":0.001,"rate":1.0,"error":null}],"seed":null,"token":"f81ede2afa29770ab9d2469b4d5c89ee","created":1798842494540562138}');
INSERT INTO "nbsaga_runs" VALUES(2,'rolled-back',2,'ship','rolled_back',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"lost-reply","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"072b1c990f9e96be60ec22e60acf1496","created":1798842494569731408}');
INSERT INTO "nbsaga_runs" VALUES(3,'stuck',2,'ship','stuck',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"timeout","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null},{"step":"book","kind":"error","phase":"undo","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"916ad5f0a1c2cb0608323b3b3f04ad70","created":1798842494588782768}');
INSERT INTO "nbsaga_runs" VALUES(4,'queued',2,'ship','queued',NULL,'nbsaga/queued/42145d13','{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[],"seed":null,"token":"5680b81ad637d8eabadb309149290054","created":1798842494615842478}');
INSERT INTO "nbsaga_runs" VALUES(5,'waiting',2,'ship','running',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]},"approved":true},"faults":[],"seed":null,"token":"2a071c845962d19ad6b5a309dc47f23b","created":1798842494621356958}');
INSERT INTO "nbsaga_runs" VALUES(6,'died-forward',2,'ship','running','4c774abf8b08ef60',NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[],"seed":null,"token":"867035ac16e94fb2e7f4736ced570418","created":1798842526830438448}');
INSERT INTO "nbsaga_runs" VALUES(7,'died-in-the-walk',2,'ship','running','403f71dbad85ee3e',NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"error","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"7e4786a9fe3f3508e5fc6eb8255be2a3","created":1798842528964757238}');
INSERT INTO "nbsaga_runs" VALUES(8,'terminated',2,'release','running','751205446a32103d',NULL,'{"saga":"release","params":{"labels":[{"$path":"a/b.csv"},{"$posix_path":"/c"},{"$windows_path":"C:\\d"},{"$numpy":["<i4",7]},{"$numpy":["<f4",0.5]},{"$timestamp":["2024-10-27T12:00:00.000000001+01:00","Europe/Berlin","ns"]},{"$pandas_timedelta":[1,"ns"]},{"$nat":null}],"day":{"$date":"2024-01-01"}},"faults":[],"seed":null,"token":"921f648171e81027078b3556cf18fba8","created":1798842531087361338}');
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('nbsaga/queued/42145d13','{"namedArgs":{},"positionalArgs":["queued"]}',1798842494000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('nbsaga/queued/42145d13','ENQUEUED','nbsaga.turn',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798842494000,1798842494000,'nbsaga',NULL,NULL,NULL,0,'nbsaga/ship',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'nbsaga','94147b2a-1959-440f-916d-6240685571af',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
CREATE INDEX nbsaga_runs_by_status ON nbsaga_runs (status, saga);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('nbsaga_runs',8);
COMMIT;
