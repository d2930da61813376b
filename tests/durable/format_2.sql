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
INSERT INTO "nbsaga_inbox" VALUES(5,0,'{"kind":"event","type":"go","payload":{"$tuple":["first",1]},"id":"2eb4133a52d08145"}');
INSERT INTO "nbsaga_inbox" VALUES(5,1,'{"kind":"event","type":"go","payload":{"$tuple":["second",2]},"id":"2d853adf972b80f5"}');
INSERT INTO "nbsaga_inbox" VALUES(8,0,'{"kind":"terminate","type":null,"payload":true,"id":"c7247214592d9236"}');
CREATE TABLE nbsaga_pages (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	json TEXT NOT NULL, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES nbsaga_runs (number) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "nbsaga_pages" VALUES(1,0,'{"owner":"7895998f80bdad75","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(1,1,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617446489288,"run_started",0,null,0,null,null],[1798847617452845508,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798847617452868858,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,2,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617454062408,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798847617454135378,"step_complete",1,"do",0,"<redacted>",{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,3,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617455737648,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798847617455755078,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,4,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617456569688,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798847617456584698,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,5,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617457222168,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798847617457250298,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,6,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617457783258,"step_complete",2,"do",0,"''book north''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,7,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617458301748,"step_complete",3,"do",0,"''book south''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,8,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617458910998,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798847617458932078,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,9,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617459446968,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617459540848,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,10,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617460108818,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,11,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617460572088,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617460591388,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,12,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617461191148,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798847617461203918,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,13,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617462847738,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798847617462859868,"step_complete",5,"do",0,null,{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,14,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617463555238,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798847617463566518,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,15,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617464077298,"fault_injected",6,"do",1,{"$tuple":["load:slow","slow"]},null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,16,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617465799338,"attempt_ok",6,"do",1,null,{"$tuple":["load"]}],[1798847617465814178,"step_complete",6,"do",0,"''load''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,17,'{"owner":null,"inbox":0,"entries":[[1798847617466525098,"workflow_returned",0,null,0,"<redacted>",{"$tuple":[{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]},"rates.csv",[]]}]}],[1798847617466601078,"run_ended",0,null,0,"complete",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,0,'{"owner":"7895998f80bdad75","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(2,1,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617469182708,"run_started",0,null,0,null,null],[1798847617469320868,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798847617469345688,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,2,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617469960958,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798847617469989828,"step_complete",1,"do",0,"<redacted>",{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,3,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617470769118,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798847617470778828,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,4,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617471421898,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798847617471430558,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,5,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617471993158,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798847617472019208,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,6,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617472500368,"step_complete",2,"do",0,"''book north''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,7,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617472959248,"step_complete",3,"do",0,"''book south''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,8,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617473495598,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798847617473504718,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,9,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617473968658,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617474054698,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,10,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617474708048,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,11,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617475152198,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617475168208,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,12,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617475757318,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798847617475768368,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,13,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617477392198,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798847617477402488,"step_complete",5,"do",0,null,{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,14,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617478155598,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798847617478166838,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,15,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617478732598,"fault_injected",6,"do",1,{"$tuple":["load:lost-reply","lost-reply"]},null],[1798847617478747518,"attempt_error",6,"do",1,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}],[1798847617478786318,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,16,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617479293698,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,17,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617479814018,"fault_injected",6,"do",2,{"$tuple":["load:lost-reply","lost-reply"]},null],[1798847617479827958,"attempt_error",6,"do",2,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,18,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617480353038,"step_failed",6,"do",0,"InjectedError: step ''load'' took effect, but its reply was lost",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,19,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617480829398,"workflow_failed",6,null,0,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,20,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617481322608,"rollback_started",0,null,0,null,null],[1798847617481354538,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,21,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617481869668,"attempt_ok",3,"undo",1,null,null],[1798847617481879558,"undo_done",3,"undo",0,"''undo book south''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,22,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617482416518,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,23,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617482912758,"attempt_ok",2,"undo",1,null,null],[1798847617482920958,"undo_done",2,"undo",0,"''undo book north''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,24,'{"owner":null,"inbox":0,"entries":[[1798847617483396178,"run_ended",0,null,0,"rolled_back",null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,0,'{"owner":"7895998f80bdad75","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(3,1,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617485187368,"run_started",0,null,0,null,null],[1798847617485300268,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798847617485308188,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,2,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617485973898,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798847617485998898,"step_complete",1,"do",0,"<redacted>",{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,3,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617486744448,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798847617486753798,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,4,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617487373838,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798847617487382648,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,5,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617487939118,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798847617487959238,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,6,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617488430788,"step_complete",2,"do",0,"''book north''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,7,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617488889398,"step_complete",3,"do",0,"''book south''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,8,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617489422688,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798847617489432188,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,9,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617489892478,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617489963418,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,10,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617490593798,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,11,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617491048728,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617491064628,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,12,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617491678128,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798847617491688728,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,13,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617493300708,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798847617493310898,"step_complete",5,"do",0,null,{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,14,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617493920398,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798847617493930408,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,15,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617494486768,"fault_injected",6,"do",1,{"$tuple":["load:timeout","timeout"]},null],[1798847617494512278,"attempt_timeout",6,"do",1,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}],[1798847617494552778,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,16,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617495057668,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,17,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617495483728,"fault_injected",6,"do",2,{"$tuple":["load:timeout","timeout"]},null],[1798847617495501248,"attempt_timeout",6,"do",2,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,18,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617495986238,"step_failed",6,"do",0,"StepTimeoutError: step ''load'' timed out",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,19,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617496447768,"workflow_failed",6,null,0,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,20,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617496944398,"rollback_started",0,null,0,null,null],[1798847617496963238,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,21,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617497406498,"fault_injected",3,"undo",1,{"$tuple":["undo:book","error"]},null],[1798847617497428628,"attempt_error",3,"undo",1,"InjectedError: the rollback of step ''book'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"the rollback of step ''book'' failed before it was called","args":["the rollback of step ''book'' failed before it was called"],"attributes":{"injected":true}}}],[1798847617497440008,"undo_failed",3,"undo",0,"InjectedError: the rollback of step ''book'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"the rollback of step ''book'' failed before it was called","args":["the rollback of step ''book'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,22,'{"owner":null,"inbox":0,"entries":[[1798847617497909528,"run_ended",0,null,0,"stuck",null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,23,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617498794418,"rollback_started",0,null,0,null,{"$tuple":[2]}],[1798847617498794418,"undo_skipped",3,"undo",0,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,24,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617500533328,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,25,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617501011718,"attempt_error",2,"undo",1,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}],[1798847617501027568,"undo_failed",2,"undo",0,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,26,'{"owner":null,"inbox":0,"entries":[[1798847617501506388,"run_ended",0,null,0,"stuck",null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,0,'{"owner":"7895998f80bdad75","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(5,1,'{"owner":"7895998f80bdad75","inbox":0,"entries":[[1798847617507664468,"run_started",0,null,0,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,2,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617533868318,"event_received",0,null,0,"go",{"$tuple":["first",1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,3,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617534619678,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798847617534634688,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,4,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617535274758,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798847617535304418,"step_complete",1,"do",0,"<redacted>",{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,5,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617536115358,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798847617536125618,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,6,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617536798718,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798847617536809238,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,7,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617537384798,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798847617537406248,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,8,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617537878898,"step_complete",2,"do",0,"''book north''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,9,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617538385638,"step_complete",3,"do",0,"''book south''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,10,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617538939098,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798847617538948728,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,11,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617539437108,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617539520568,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,12,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617540121448,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,13,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617540595478,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847617540611468,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,14,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617541195308,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798847617541206638,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,15,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617545706138,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798847617545723168,"step_complete",5,"do",0,null,{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,16,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617547063308,"step_started",6,"do",0,{"$tuple":["approval",1,"wait",false,false,"go",""]},{"$tuple":[5,null,"",{"_":"fa14b27e5f09"}]}],[1798847617547077538,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,17,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617547785078,"attempt_ok",6,"do",1,null,{"$tuple":[{"$tuple":["first",1]}]}],[1798847617547800248,"step_complete",6,"do",0,"(''first'', 1)",{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,18,'{"owner":"7895998f80bdad75","inbox":1,"entries":[[1798847617548382478,"step_started",7,"do",0,{"$tuple":["approval",2,"wait",false,false,"go",""]},{"$tuple":[6,null,"",{"_":"ebbc39aaf008"}]}],[1798847617548393548,"attempt_started",7,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,19,'{"owner":null,"inbox":1,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(6,0,'{"owner":"c856caba054acf7b","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(6,1,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649509105808,"run_started",0,null,0,null,null],[1798847649515387828,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798847649515407988,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,2,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649516458998,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798847649516504288,"step_complete",1,"do",0,"<redacted>",{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,3,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649518036228,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798847649518050628,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,4,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649518879498,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798847649518893928,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,5,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649519560828,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798847649519590218,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,6,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649520119278,"step_complete",2,"do",0,"''book north''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,7,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649520656888,"step_complete",3,"do",0,"''book south''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,8,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649521345838,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798847649521360148,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,9,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649521900568,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847649521994848,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,10,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649522638578,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,11,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649523196858,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847649523216148,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,12,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649523905388,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798847649523919218,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,13,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649525615598,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798847649525629348,"step_complete",5,"do",0,null,{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,14,'{"owner":"c856caba054acf7b","inbox":0,"entries":[[1798847649526347158,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798847649526359488,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,0,'{"owner":"132e3ddb98928344","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(7,1,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651455649228,"run_started",0,null,0,null,null],[1798847651461953028,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798847651461975758,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,2,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651463099428,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798847651463146928,"step_complete",1,"do",0,"<redacted>",{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,3,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651464775208,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798847651464790498,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,4,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651465607448,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798847651465621998,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,5,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651466296158,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798847651466325158,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,6,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651466907008,"step_complete",2,"do",0,"''book north''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,7,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651467495318,"step_complete",3,"do",0,"''book south''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,8,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651468135318,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798847651468147438,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,9,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651468689598,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847651468783578,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,10,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651469485798,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,11,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651469979518,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798847651469998568,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,12,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651470702408,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798847651470717258,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,13,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651472456178,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798847651472469418,"step_complete",5,"do",0,null,{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,14,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651473279768,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798847651473292988,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,15,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651473827828,"fault_injected",6,"do",1,{"$tuple":["load","error"]},null],[1798847651473859098,"attempt_error",6,"do",1,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}],[1798847651473904948,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,16,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651474491578,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,17,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651474953468,"fault_injected",6,"do",2,{"$tuple":["load","error"]},null],[1798847651474977458,"attempt_error",6,"do",2,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,18,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651475540688,"step_failed",6,"do",0,"InjectedError: step ''load'' failed before it was called",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,19,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651476035908,"workflow_failed",6,null,0,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,20,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651476574348,"rollback_started",0,null,0,null,null],[1798847651476594318,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,21,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651477203358,"attempt_ok",3,"undo",1,null,null],[1798847651477214028,"undo_done",3,"undo",0,"''undo book south''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,22,'{"owner":"132e3ddb98928344","inbox":0,"entries":[[1798847651477721558,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,0,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(8,1,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653397448448,"run_started",0,null,0,null,null],[1798847653404909398,"step_started",1,"do",0,{"$tuple":["canary/start",1,"do",true,false,null,"canary"]},{"$tuple":[0,{},"",{}]}],[1798847653404932178,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,2,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653405867968,"attempt_ok",1,"do",1,null,{"$tuple":[null]}],[1798847653405901888,"step_complete",1,"do",0,null,{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,3,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653406735518,"step_started",2,"do",0,{"$tuple":["canary/probe",1,"do",false,false,null,"canary"]},{"$tuple":[1,null,"",{}]}],[1798847653406751938,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,4,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653407340988,"attempt_error",2,"do",1,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}],[1798847653407413988,"retry_scheduled",2,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,5,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653408071848,"attempt_started",2,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,6,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653408620088,"attempt_error",2,"do",2,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,7,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653409189918,"step_failed",2,"do",0,"ZeroDivisionError: division by zero",{"$tuple":[true,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,8,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653409731648,"scope_failed",2,null,0,{"$tuple":["ZeroDivisionError: division by zero","canary"]},{"$tuple":[false,1,1]}],[1798847653409760798,"undo_owed",1,"undo",0,null,null],[1798847653409811948,"attempt_started",1,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,9,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653410381188,"attempt_ok",1,"undo",1,null,null],[1798847653410394018,"undo_done",1,"undo",0,"1",null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,10,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653410896808,"scope_undone",0,null,0,"canary",{"$tuple":[false,1,1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,11,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653411557138,"step_started",3,"do",0,{"$tuple":["build",1,"do",true,false,null,""]},{"$tuple":[2,null,"",{}]}],[1798847653411569888,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,12,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653412076368,"attempt_ok",3,"do",1,null,{"$tuple":[null]}],[1798847653412094018,"step_complete",3,"do",0,null,{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,13,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653412617478,"committed",3,null,0,null,{"$tuple":[false,3,1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,14,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653413520848,"step_started",4,"do",0,{"$tuple":["point",1,"do",true,false,null,""]},{"$tuple":[3,null,"",{}]}],[1798847653413697218,"looked",4,"do",0,"<str>",{"$tuple":["v1"]}],[1798847653413704628,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,15,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653414322138,"attempt_ok",4,"do",1,null,{"$tuple":[null]}],[1798847653414428358,"looked_again",4,"do",0,"<list>",{"$tuple":[["v2"]]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,16,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653414924128,"step_complete",4,"do",0,null,{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,17,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653415624818,"step_started",5,"do",0,{"$tuple":["label",1,"do",true,false,null,""]},{"$tuple":[4,null,"",{"day":"1f14813f5a9d"}]}],[1798847653415921918,"looked",5,"do",0,"[PosixPath(''a/b.csv''), PurePosixPath(''/c''), PureWindowsPath(''C:/d''), np.int32(7), np.float32(0.5), Timestamp(''2024-10-27 12:00:00.000000001+0100'', tz=''Europe/Berlin''), Timedelta(''0 days 00:00:00.000000001''), NaT]",{"$tuple":[[{"$path":"a/b.csv"},{"$posix_path":"/c"},{"$windows_path":"C:\\d"},{"$numpy":["<i4",7]},{"$numpy":["<f4",0.5]},{"$timestamp":["2024-10-27T12:00:00.000000001+01:00","Europe/Berlin","ns"]},{"$pandas_timedelta":[1,"ns"]},{"$nat":null}]]}],[1798847653415928968,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,18,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653416597338,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798847653416617668,"step_complete",5,"do",0,null,{"$tuple":[false,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,19,'{"owner":"90f9d09e57a249b0","inbox":0,"entries":[[1798847653417389338,"step_started",6,"do",0,{"$tuple":["announce",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798847653417400308,"attempt_started",6,"do",1,null,null]]}');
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
INSERT INTO "nbsaga_runs" VALUES(1,'complete',2,'ship','complete',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"slow","phase":"do","times":null,"occurrence":null,"point":null,"delay":0.001,"rate":1.0,"error":null}],"seed":null,"token":"eb8dbce20a42da062c86f6ea70649032","created":1798847617444298968}');
INSERT INTO "nbsaga_runs" VALUES(2,'rolled-back',2,'ship','rolled_back',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"lost-reply","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"1edc91c82436076476b033efb5aefc6f","created":1798847617468276198}');
INSERT INTO "nbsaga_runs" VALUES(3,'stuck',2,'ship','stuck',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"timeout","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null},{"step":"book","kind":"error","phase":"undo","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"c6ebf57fefcd865f2abf540fd3d2316f","created":1798847617484321318}');
INSERT INTO "nbsaga_runs" VALUES(4,'queued',2,'ship','queued',NULL,'nbsaga/queued/fae65a58','{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[],"seed":null,"token":"8b01ff1219add1d0b90deebb1d472365","created":1798847617502397318}');
INSERT INTO "nbsaga_runs" VALUES(5,'waiting',2,'ship','running',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]},"approved":true},"faults":[],"seed":null,"token":"ce1fe86e5242412ff9b50c9f3bccb843","created":1798847617506881968}');
INSERT INTO "nbsaga_runs" VALUES(6,'died-forward',2,'ship','running','c856caba054acf7b',NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[],"seed":null,"token":"67c4291472e431a33d19ae1ac1a22830","created":1798847649506305918}');
INSERT INTO "nbsaga_runs" VALUES(7,'died-in-the-walk',2,'ship','running','132e3ddb98928344',NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"error","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"ca08bcbc6d6463faa1b9e5a684c3f493","created":1798847651452816528}');
INSERT INTO "nbsaga_runs" VALUES(8,'terminated',2,'release','running','90f9d09e57a249b0',NULL,'{"saga":"release","params":{"labels":[{"$path":"a/b.csv"},{"$posix_path":"/c"},{"$windows_path":"C:\\d"},{"$numpy":["<i4",7]},{"$numpy":["<f4",0.5]},{"$timestamp":["2024-10-27T12:00:00.000000001+01:00","Europe/Berlin","ns"]},{"$pandas_timedelta":[1,"ns"]},{"$nat":null}],"day":{"$date":"2024-01-01"}},"faults":[],"seed":null,"token":"ae0efcc52f252cb5f3cd4bd620553aee","created":1798847653394512808}');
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
INSERT INTO "workflow_input" VALUES('nbsaga/queued/fae65a58','{"namedArgs":{},"positionalArgs":["queued"]}',1798847617000);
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
INSERT INTO "workflow_status" VALUES('nbsaga/queued/fae65a58','ENQUEUED','nbsaga.turn',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798847617000,1798847617000,'nbsaga',NULL,NULL,NULL,0,'nbsaga/ship',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'nbsaga','84fa5dd6-b6e0-446b-bf75-8486111c85d9',NULL,NULL,NULL,NULL,NULL);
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
