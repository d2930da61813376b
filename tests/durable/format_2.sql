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
INSERT INTO "nbsaga_inbox" VALUES(5,0,'{"kind":"event","type":"go","payload":{"$tuple":["first",1]},"id":"4f15d7f5506cbc89"}');
INSERT INTO "nbsaga_inbox" VALUES(5,1,'{"kind":"event","type":"go","payload":{"$tuple":["second",2]},"id":"73e3e4d7df733a36"}');
INSERT INTO "nbsaga_inbox" VALUES(8,0,'{"kind":"terminate","type":null,"payload":true,"id":"160a33daa0e99b39"}');
CREATE TABLE nbsaga_pages (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	json TEXT NOT NULL, 
	PRIMARY KEY (run, position), 
	FOREIGN KEY(run) REFERENCES nbsaga_runs (number) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "nbsaga_pages" VALUES(1,0,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(1,1,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142622962238,"run_started",0,null,0,null,null],[1798840142639679448,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798840142639709548,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,2,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142678780028,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,3,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142710557808,"step_complete",1,"do",0,"<redacted>",{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,4,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142735574548,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798840142735598478,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,5,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142774938128,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798840142774963488,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,6,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142810936008,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798840142810956428,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,7,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142843194728,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798840142843217008,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,8,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142873956488,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798840142873978638,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,9,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142926559158,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,10,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840142968664448,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,11,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143000363248,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,12,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143042355238,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,13,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143070272668,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[4,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,14,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143097652348,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798840143097678448,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,15,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143140608958,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798840143140642048,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,16,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143183382338,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798840143183402998,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,17,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143230473208,"fault_injected",6,"do",1,{"$tuple":["load:slow","slow"]},null]]}');
INSERT INTO "nbsaga_pages" VALUES(1,18,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143266950198,"attempt_ok",6,"do",1,null,{"$tuple":["load"]}],[1798840143266972258,"step_complete",6,"do",0,"''load''",{"$tuple":[6,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(1,19,'{"owner":null,"inbox":0,"entries":[[1798840143291790858,"workflow_returned",0,null,0,"<redacted>",{"$tuple":[{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]},"rates.csv",[]]}]}],[1798840143291890208,"run_ended",0,null,0,"complete",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,0,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(2,1,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143358168608,"run_started",0,null,0,null,null],[1798840143358386378,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798840143358401358,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,2,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143392451278,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,3,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143432528918,"step_complete",1,"do",0,"<redacted>",{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,4,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143482811448,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798840143482830668,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,5,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143522809288,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798840143522827238,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,6,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143574687108,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798840143574710108,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,7,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143607915918,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798840143607936258,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,8,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143645893748,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798840143645912198,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,9,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143696961928,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,10,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143738147388,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,11,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143786543148,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,12,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143816101548,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,13,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143848649878,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[4,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,14,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143886659318,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798840143886681968,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,15,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143922816818,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798840143922851988,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,16,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840143962656218,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798840143962674248,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,17,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144010790708,"fault_injected",6,"do",1,{"$tuple":["load:lost-reply","lost-reply"]},null],[1798840144010826328,"attempt_error",6,"do",1,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}],[1798840144010895338,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,18,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144054565578,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,19,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144090679948,"fault_injected",6,"do",2,{"$tuple":["load:lost-reply","lost-reply"]},null],[1798840144090713768,"attempt_error",6,"do",2,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}],[1798840144090726058,"step_failed",6,"do",0,"InjectedError: step ''load'' took effect, but its reply was lost",{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,20,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144126638098,"workflow_failed",6,null,0,"InjectedError: step ''load'' took effect, but its reply was lost",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' took effect, but its reply was lost","args":["step ''load'' took effect, but its reply was lost"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(2,21,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144168181008,"rollback_started",0,null,0,null,null],[1798840144168220038,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,22,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144210630048,"attempt_ok",3,"undo",1,null,null],[1798840144210649368,"undo_done",3,"undo",0,"''undo book south''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,23,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144245485548,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,24,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144286627388,"attempt_ok",2,"undo",1,null,null],[1798840144286650208,"undo_done",2,"undo",0,"''undo book north''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(2,25,'{"owner":null,"inbox":0,"entries":[[1798840144332514858,"run_ended",0,null,0,"rolled_back",null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,0,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(3,1,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144402697778,"run_started",0,null,0,null,null],[1798840144402895748,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798840144402907188,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,2,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144423262438,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,3,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144450520128,"step_complete",1,"do",0,"<redacted>",{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,4,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144480540398,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798840144480560658,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,5,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144507112078,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798840144507130258,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,6,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144538661038,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798840144538680118,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,7,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144570676988,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798840144570700248,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,8,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144594321218,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798840144594341328,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,9,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144626539798,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,10,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144636481888,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,11,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144668202938,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,12,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144695594348,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,13,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144733587178,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[4,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,14,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144766435798,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798840144766461988,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,15,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144793581068,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798840144793610158,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,16,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144818786448,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798840144818805418,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,17,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144832189108,"fault_injected",6,"do",1,{"$tuple":["load:timeout","timeout"]},null],[1798840144832238368,"attempt_timeout",6,"do",1,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}],[1798840144832314538,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,18,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144870799848,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,19,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144898457828,"fault_injected",6,"do",2,{"$tuple":["load:timeout","timeout"]},null],[1798840144898506428,"attempt_timeout",6,"do",2,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,20,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144930099198,"step_failed",6,"do",0,"StepTimeoutError: step ''load'' timed out",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,21,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144950096888,"workflow_failed",6,null,0,"StepTimeoutError: step ''load'' timed out",{"$error":{"module":"nbsaga","class":"StepTimeoutError","message":"step ''load'' timed out","args":["step ''load'' timed out"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,22,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840144985623708,"rollback_started",0,null,0,null,null],[1798840144985661368,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,23,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840145024493488,"fault_injected",3,"undo",1,{"$tuple":["undo:book","error"]},null],[1798840145024550158,"attempt_error",3,"undo",1,"InjectedError: the rollback of step ''book'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"the rollback of step ''book'' failed before it was called","args":["the rollback of step ''book'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,24,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840145038525158,"undo_failed",3,"undo",0,"InjectedError: the rollback of step ''book'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"the rollback of step ''book'' failed before it was called","args":["the rollback of step ''book'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,25,'{"owner":null,"inbox":0,"entries":[[1798840145085763168,"run_ended",0,null,0,"stuck",null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,26,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840145109353898,"rollback_started",0,null,0,null,{"$tuple":[2]}],[1798840145109353898,"undo_skipped",3,"undo",0,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,27,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840145135664108,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(3,28,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840145161652838,"attempt_error",2,"undo",1,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,29,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840145186289868,"undo_failed",2,"undo",0,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(3,30,'{"owner":null,"inbox":0,"entries":[[1798840145210556578,"run_ended",0,null,0,"stuck",null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,0,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(5,1,'{"owner":"aca2da02efc2a442","inbox":0,"entries":[[1798840145316740488,"run_started",0,null,0,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,2,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145488951248,"event_received",0,null,0,"go",{"$tuple":["first",1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,3,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145526031528,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798840145526051328,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,4,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145556199138,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,5,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145592567578,"step_complete",1,"do",0,"<redacted>",{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,6,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145647217258,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798840145647236108,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,7,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145684239278,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798840145684258218,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,8,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145728769548,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798840145728794168,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,9,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145754651878,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798840145754672768,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,10,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145802570128,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798840145802591148,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,11,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145833048368,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,12,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145859129998,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,13,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145897645968,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,14,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145946990998,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,15,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840145978448288,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[5,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,16,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840146002588778,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798840146002611658,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,17,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840146037382368,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798840146037407688,"step_complete",5,"do",0,null,{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,18,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840146092038868,"step_started",6,"do",0,{"$tuple":["approval",1,"wait",false,false,"go",""]},{"$tuple":[5,null,"",{"_":"fa14b27e5f09"}]}],[1798840146092059318,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,19,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840146144808598,"attempt_ok",6,"do",1,null,{"$tuple":[{"$tuple":["first",1]}]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,20,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840146171220028,"step_complete",6,"do",0,"(''first'', 1)",{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(5,21,'{"owner":"aca2da02efc2a442","inbox":1,"entries":[[1798840146183605898,"step_started",7,"do",0,{"$tuple":["approval",2,"wait",false,false,"go",""]},{"$tuple":[6,null,"",{"_":"ebbc39aaf008"}]}],[1798840146183630718,"attempt_started",7,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(5,22,'{"owner":null,"inbox":1,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(6,0,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(6,1,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183712064158,"run_started",0,null,0,null,null],[1798840183719484558,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798840183719515208,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,2,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183724375098,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798840183724446628,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,3,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183731727588,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798840183731749738,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,4,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183748441148,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798840183748466038,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,5,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183753324418,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798840183753347398,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,6,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183755873598,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798840183755892718,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,7,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183759500748,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798840183759522918,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,8,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183769887828,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798840183770016348,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,9,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183789870828,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,10,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183792216828,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798840183792243268,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,11,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183796247678,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798840183796274438,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(6,12,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183803808128,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798840183803838188,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(6,13,'{"owner":"2e3762fec9facf5c","inbox":0,"entries":[[1798840183821784918,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798840183821805428,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,0,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(7,1,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191119765758,"run_started",0,null,0,null,null],[1798840191134803018,"step_started",1,"do",0,{"$tuple":["weigh",1,"do",false,true,null,""]},{"$tuple":[0,{},"",{}]}],[1798840191134839738,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,2,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191153875418,"attempt_ok",1,"do",1,null,{"$tuple":[{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}]}],[1798840191153919278,"step_complete",1,"do",0,"<redacted>",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,3,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191192610438,"step_started",2,"do",0,{"$tuple":["book",1,"do",true,false,null,""]},{"$tuple":[1,{"port":"c318a9fdf912"},"db3810bd9ada",{"port":"c318a9fdf912"}]}],[1798840191192655598,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,4,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191218326228,"step_started",3,"do",0,{"$tuple":["book",2,"do",true,false,null,""]},{"$tuple":[1,{"port":"b6a54205ded5"},"d4285d75f051",{"port":"b6a54205ded5"}]}],[1798840191218365858,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,5,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191244221008,"attempt_ok",2,"do",1,null,{"$tuple":["book north"]}],[1798840191244243238,"step_complete",2,"do",0,"''book north''",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,6,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191273777188,"attempt_ok",3,"do",1,null,{"$tuple":["book south"]}],[1798840191273799128,"step_complete",3,"do",0,"''book south''",{"$tuple":[0,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,7,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191286785238,"step_started",4,"do",0,{"$tuple":["quote",1,"do",false,false,null,""]},{"$tuple":[1,null,"",{}]}],[1798840191286806398,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,8,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191301323098,"attempt_error",4,"do",1,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798840191301467688,"retry_scheduled",4,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,9,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191320331098,"attempt_started",4,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,10,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191328920418,"attempt_error",4,"do",2,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$error":{"module":"builtins","class":"ExceptionGroup","message":"no quotes (1 sub-exception)","args":["no quotes"],"members":[{"module":"builtins","class":"FileNotFoundError","message":"[Errno 2] gone: ''rates.csv''","args":[2,"gone"],"attributes":{"errno":2,"strerror":"gone","filename":"rates.csv"}}],"attributes":{},"cause":{"module":"builtins","class":"KeyError","message":"''EUR''","args":["EUR"],"attributes":{}}}}],[1798840191328950598,"step_failed",4,"do",0,"ExceptionGroup: FileNotFoundError: [Errno 2] gone: ''rates.csv''",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,11,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191345587828,"step_started",5,"do",0,{"$tuple":["settle",1,"sleep",false,false,1000000,""]},{"$tuple":[4,null,"",{}]}],[1798840191345613528,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,12,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191368482898,"attempt_ok",5,"do",1,null,{"$tuple":[null]}],[1798840191368513888,"step_complete",5,"do",0,null,{"$tuple":[8,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,13,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191397763458,"step_started",6,"do",0,{"$tuple":["load",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798840191397784918,"attempt_started",6,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,14,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191410889388,"fault_injected",6,"do",1,{"$tuple":["load","error"]},null],[1798840191410949218,"attempt_error",6,"do",1,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}],[1798840191411028508,"retry_scheduled",6,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,15,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191429118558,"attempt_started",6,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,16,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191440487978,"fault_injected",6,"do",2,{"$tuple":["load","error"]},null],[1798840191440552308,"attempt_error",6,"do",2,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}],[1798840191440569888,"step_failed",6,"do",0,"InjectedError: step ''load'' failed before it was called",{"$tuple":[2,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,17,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191462586458,"workflow_failed",6,null,0,"InjectedError: step ''load'' failed before it was called",{"$error":{"module":"nbsaga","class":"InjectedError","message":"step ''load'' failed before it was called","args":["step ''load'' failed before it was called"],"attributes":{"injected":true}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(7,18,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191480078698,"rollback_started",0,null,0,null,null],[1798840191480114308,"attempt_started",3,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,19,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191506682638,"attempt_ok",3,"undo",1,null,null],[1798840191506702078,"undo_done",3,"undo",0,"''undo book south''",null]]}');
INSERT INTO "nbsaga_pages" VALUES(7,20,'{"owner":"4f1c73bf74f00cd3","inbox":0,"entries":[[1798840191520136608,"attempt_started",2,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,0,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[]}');
INSERT INTO "nbsaga_pages" VALUES(8,1,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198371020448,"run_started",0,null,0,null,null],[1798840198376381588,"step_started",1,"do",0,{"$tuple":["canary/start",1,"do",true,false,null,"canary"]},{"$tuple":[0,{},"",{}]}],[1798840198376419978,"attempt_started",1,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,2,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198406562988,"attempt_ok",1,"do",1,null,{"$tuple":[null]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,3,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198434636768,"step_complete",1,"do",0,null,{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,4,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198458661498,"step_started",2,"do",0,{"$tuple":["canary/probe",1,"do",false,false,null,"canary"]},{"$tuple":[1,null,"",{}]}],[1798840198458685208,"attempt_started",2,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,5,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198486592008,"attempt_error",2,"do",1,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,6,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198510519648,"retry_scheduled",2,"do",1,0,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,7,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198538642558,"attempt_started",2,"do",2,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,8,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198558467098,"attempt_error",2,"do",2,"ZeroDivisionError: division by zero",{"$error":{"module":"builtins","class":"ZeroDivisionError","message":"division by zero","args":["division by zero"],"attributes":{}}}],[1798840198558498978,"step_failed",2,"do",0,"ZeroDivisionError: division by zero",{"$tuple":[3,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,9,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198573821958,"scope_failed",2,null,0,{"$tuple":["ZeroDivisionError: division by zero","canary"]},{"$tuple":[1,1,1]}],[1798840198573870628,"undo_owed",1,"undo",0,null,null],[1798840198573957548,"attempt_started",1,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,10,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198597276818,"attempt_ok",1,"undo",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,11,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198614770128,"undo_done",1,"undo",0,"1",null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,12,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198636946688,"scope_undone",0,null,0,"canary",{"$tuple":[2,1,1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,13,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198654855658,"step_started",3,"do",0,{"$tuple":["build",1,"do",true,false,null,""]},{"$tuple":[2,null,"",{}]}],[1798840198654875708,"attempt_started",3,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,14,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198682529568,"attempt_ok",3,"do",1,null,{"$tuple":[null]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,15,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198706671038,"step_complete",3,"do",0,null,{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,16,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198722617398,"committed",3,null,0,null,{"$tuple":[1,3,1]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,17,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198744085888,"step_started",4,"do",0,{"$tuple":["point",1,"do",true,false,null,""]},{"$tuple":[3,null,"",{}]}],[1798840198744328768,"looked",4,"do",0,"''v1''",{"$tuple":["v1"]}],[1798840198744337528,"attempt_started",4,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,18,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198770766378,"attempt_ok",4,"do",1,null,{"$tuple":[null]}],[1798840198770961758,"looked_again",4,"do",0,"[''v2'']",{"$tuple":[["v2"]]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,19,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198784718558,"step_complete",4,"do",0,null,{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,20,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198807740298,"step_started",5,"do",0,{"$tuple":["label",1,"do",true,false,null,""]},{"$tuple":[4,null,"",{"day":"1f14813f5a9d"}]}],[1798840198808161228,"looked",5,"do",0,"[PosixPath(''a/b.csv''), PurePosixPath(''/c''), PureWindowsPath(''C:/d''), np.int32(7), np.float32(0.5), Timestamp(''2024-10-27 12:00:00.000000001+0100'', tz=''Europe/Berlin''), Timedelta(''0 days 00:00:00.000000001''), NaT]",{"$tuple":[[{"$path":"a/b.csv"},{"$posix_path":"/c"},{"$windows_path":"C:\\d"},{"$numpy":["<i4",7]},{"$numpy":["<f4",0.5]},{"$timestamp":["2024-10-27T12:00:00.000000001+01:00","Europe/Berlin","ns"]},{"$pandas_timedelta":[1,"ns"]},{"$nat":null}]]}],[1798840198808170808,"attempt_started",5,"do",1,null,null]]}');
INSERT INTO "nbsaga_pages" VALUES(8,21,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198834462178,"attempt_ok",5,"do",1,null,{"$tuple":[null]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,22,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198843570938,"step_complete",5,"do",0,null,{"$tuple":[1,false]}]]}');
INSERT INTO "nbsaga_pages" VALUES(8,23,'{"owner":"a7f4fbb822a0feb8","inbox":0,"entries":[[1798840198867492258,"step_started",6,"do",0,{"$tuple":["announce",1,"do",false,false,null,""]},{"$tuple":[5,null,"",{}]}],[1798840198867511418,"attempt_started",6,"do",1,null,null]]}');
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
INSERT INTO "nbsaga_runs" VALUES(1,'complete',2,'ship','complete',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"slow","phase":"do","times":null,"occurrence":null,"point":null,"delay":0.001,"rate":1.0,"error":null}],"seed":null,"token":"dba86328a00f49e1df1d650a75c842d3","created":1798840142570031348}');
INSERT INTO "nbsaga_runs" VALUES(2,'rolled-back',2,'ship','rolled_back',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"lost-reply","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"d9344333517854874dd2c80cd020c9fc","created":1798840143323125118}');
INSERT INTO "nbsaga_runs" VALUES(3,'stuck',2,'ship','stuck',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"timeout","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null},{"step":"book","kind":"error","phase":"undo","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"2984c43e923853097f62d79b6571264d","created":1798840144365200298}');
INSERT INTO "nbsaga_runs" VALUES(4,'queued',2,'ship','queued',NULL,'nbsaga/queued/cc86c9b1','{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[],"seed":null,"token":"b4dd41709454df5f8c3769a6dc409952","created":1798840145235085318}');
INSERT INTO "nbsaga_runs" VALUES(5,'waiting',2,'ship','running',NULL,NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]},"approved":true},"faults":[],"seed":null,"token":"b37da6b2e5038559a2edb4a0ec2a65d6","created":1798840145283221108}');
INSERT INTO "nbsaga_runs" VALUES(6,'died-forward',2,'ship','running','2e3762fec9facf5c',NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[],"seed":null,"token":"2b935bd6a536e06865c2364e4a5f4f47","created":1798840183690056968}');
INSERT INTO "nbsaga_runs" VALUES(7,'died-in-the-walk',2,'ship','running','4f1c73bf74f00cd3',NULL,'{"saga":"ship","params":{"cargo":{"json":[null,true,1,1.5,"\u00e9"],"numbers":{"$tuple":[{"$decimal":"9.90"},{"$int":"0x400000000000000000"},{"$float":"inf"}]},"sets":[{"$set":[1]},{"$frozenset":[2]}],"keys":{"$dict":[[1,{"$bytes":"/w=="}],["$x",{"$uuid":"00000000-0000-0000-0000-000000000007"}],["lone",{"$str":"7aCA"}]]},"times":[{"$datetime":["2024-10-27T02:30:00+01:00","Europe/Berlin",1]},{"$datetime":["2024-01-01T00:00:00+00:00",null,0]},{"$date":"2024-01-01"},{"$timedelta":[1,2,3]}]}},"faults":[{"step":"load","kind":"error","phase":"do","times":null,"occurrence":null,"point":null,"delay":null,"rate":1.0,"error":null}],"seed":null,"token":"1a83c954de11a4279135c8bedfa4679e","created":1798840191088457128}');
INSERT INTO "nbsaga_runs" VALUES(8,'terminated',2,'release','running','a7f4fbb822a0feb8',NULL,'{"saga":"release","params":{"labels":[{"$path":"a/b.csv"},{"$posix_path":"/c"},{"$windows_path":"C:\\d"},{"$numpy":["<i4",7]},{"$numpy":["<f4",0.5]},{"$timestamp":["2024-10-27T12:00:00.000000001+01:00","Europe/Berlin","ns"]},{"$pandas_timedelta":[1,"ns"]},{"$nat":null}],"day":{"$date":"2024-01-01"}},"faults":[],"seed":null,"token":"02ddd30e16469609f31664eb0e5a4e4f","created":1798840198330932298}');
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
INSERT INTO "workflow_input" VALUES('nbsaga/queued/cc86c9b1','{"namedArgs":{},"positionalArgs":["queued"]}',1798840145000);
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
INSERT INTO "workflow_status" VALUES('nbsaga/queued/cc86c9b1','ENQUEUED','nbsaga.turn',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798840145000,1798840145000,'nbsaga',NULL,NULL,NULL,0,'nbsaga/ship',NULL,NULL,NULL,NULL,NULL,2,NULL,NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'nbsaga','dc5270f0-f8a7-4f52-a9c4-3b47c0e31531',NULL,NULL,NULL,NULL,NULL);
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
