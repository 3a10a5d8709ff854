BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE audit (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	user TEXT NOT NULL, 
	action TEXT NOT NULL, 
	scan_id TEXT, 
	detail JSON NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "audit" VALUES(1,'2027-01-04 13:56:42.955494','(command line)','user saved',NULL,'{"name": "reviewer", "full_name": "Reviewer", "role": "reviewer", "active": true, "new_password": false}');
INSERT INTO "audit" VALUES(2,'2027-01-04 13:56:42.960320','reviewer','token issued',NULL,'{"label": "t"}');
INSERT INTO "audit" VALUES(3,'2027-01-04 13:56:43.192237','(command line)','user saved',NULL,'{"name": "administrator", "full_name": "Administrator", "role": "administrator", "active": true, "new_password": true}');
INSERT INTO "audit" VALUES(4,'2027-01-04 13:56:43.196768','administrator','token issued',NULL,'{"label": "t"}');
INSERT INTO "audit" VALUES(5,'2027-01-04 13:56:43.401948','administrator','settings changed',NULL,'{"to": {"name": "Reference laboratory", "scale": "WHO", "hl7_host": "127.0.0.1", "hl7_port": 2575, "hl7_application": "", "hl7_facility": "", "fhir_url": null}}');
INSERT INTO "audit" VALUES(6,'2027-01-04 13:56:43.411328','administrator','lot opened',NULL,'{"lot": "L1"}');
INSERT INTO "audit" VALUES(7,'2027-01-04 13:56:45.161946','','scan filed','1f216c92-3042-4e1f-8dc2-828ac5aa4bbc','{"status": "inadequate"}');
INSERT INTO "audit" VALUES(8,'2027-01-04 13:56:45.195845','reviewer','details changed','1f216c92-3042-4e1f-8dc2-828ac5aa4bbc','{"lot": "L1", "control": null, "patient_id": "P-1"}');
INSERT INTO "audit" VALUES(9,'2027-01-04 13:56:45.211823','reviewer','object accepted','1f216c92-3042-4e1f-8dc2-828ac5aa4bbc','{"number": 0}');
INSERT INTO "audit" VALUES(10,'2027-01-04 13:56:45.221994','reviewer','object added','1f216c92-3042-4e1f-8dc2-828ac5aa4bbc','{"number": 4, "field": 53, "x_px": 5.0, "y_px": 5.0}');
INSERT INTO "audit" VALUES(11,'2027-01-04 13:56:45.236954','reviewer','signed','1f216c92-3042-4e1f-8dc2-828ac5aa4bbc','{"revision": 1, "result": "AFB seen, not graded"}');
CREATE TABLE cases (
	scan_id TEXT NOT NULL, 
	slide_key TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	day DATE NOT NULL, 
	specimen JSON NOT NULL, 
	state TEXT NOT NULL, 
	search TEXT NOT NULL, 
	version INTEGER NOT NULL, 
	revision INTEGER NOT NULL, 
	result TEXT, 
	amendment TEXT, 
	continues TEXT, 
	lot TEXT, 
	control TEXT, 
	control_state TEXT, 
	PRIMARY KEY (scan_id), 
	FOREIGN KEY(scan_id) REFERENCES scans (scan_id)
);
INSERT INTO "cases" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc','s-1','2027-01-04 13:56:43.646414','2027-01-04','{"patient_id": "P-1"}','signed','s-1 p-1',4,1,'AFB seen, not graded',NULL,NULL,'L1',NULL,NULL);
CREATE TABLE fields (
	scan_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	x_um FLOAT NOT NULL, 
	y_um FLOAT NOT NULL, 
	z_um FLOAT NOT NULL, 
	standard_fields FLOAT NOT NULL, 
	fault TEXT, 
	PRIMARY KEY (scan_id, number), 
	FOREIGN KEY(scan_id) REFERENCES scans (scan_id)
);
INSERT INTO "fields" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',53,1.98755000000000109144e+04,9.83077199999999538741e+03,2.01307163344546711418e+03,0.495968256,NULL);
INSERT INTO "fields" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',64,1.98755000000000109144e+04,9.9290999999999949065e+03,2.01309556928841834632e+03,0.495968256,NULL);
INSERT INTO "fields" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',67,1.98755000000000109144e+04,1.00274279999999944271e+04,2.01310953263798774067e+03,0.495968256,NULL);
CREATE TABLE lots (
	name TEXT NOT NULL, 
	opened_at DATETIME NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "lots" VALUES('L1','2027-01-04 13:56:43.410902');
CREATE TABLE marks (
	scan_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	verdict TEXT NOT NULL, 
	field INTEGER, 
	x_px FLOAT, 
	y_px FLOAT, 
	PRIMARY KEY (scan_id, number), 
	FOREIGN KEY(scan_id) REFERENCES scans (scan_id)
);
INSERT INTO "marks" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',0,'accepted',NULL,NULL,NULL);
INSERT INTO "marks" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',4,'accepted',53,5.0,5.0);
CREATE TABLE objects (
	scan_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	field INTEGER NOT NULL, 
	count INTEGER NOT NULL, 
	x_um FLOAT NOT NULL, 
	y_um FLOAT NOT NULL, 
	score FLOAT NOT NULL, 
	kind TEXT NOT NULL, 
	state TEXT NOT NULL, 
	graded BOOLEAN NOT NULL, 
	PRIMARY KEY (scan_id, number), 
	FOREIGN KEY(scan_id) REFERENCES scans (scan_id)
);
INSERT INTO "objects" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',0,53,1,19854.85,9851.05,0.9606,'single','accepted',1);
INSERT INTO "objects" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',1,64,1,19911.77,9896.55,0.9817,'single','accepted',1);
INSERT INTO "objects" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',2,67,1,19876.43,10033.19,0.9699,'single','accepted',1);
INSERT INTO "objects" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',3,67,1,19817.28,10049.93,0.9663,'single','accepted',1);
CREATE TABLE outbox (
	id INTEGER NOT NULL, 
	scan_id TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	attempts INTEGER NOT NULL, 
	channel TEXT NOT NULL, 
	state TEXT NOT NULL, 
	due_at DATETIME NOT NULL, 
	lot TEXT, 
	error TEXT, 
	PRIMARY KEY (id), 
	FOREIGN KEY(scan_id) REFERENCES scans (scan_id)
);
INSERT INTO "outbox" VALUES(1,'1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',1,0,'hl7','waiting','2027-01-04 13:56:45.236521',NULL,NULL);
CREATE TABLE rechecks (
	scan_id TEXT NOT NULL, 
	drawn_at DATETIME NOT NULL, 
	first_grade TEXT NOT NULL, 
	controller TEXT NOT NULL, 
	second_grade TEXT, 
	settled_grade TEXT, 
	PRIMARY KEY (scan_id), 
	FOREIGN KEY(scan_id) REFERENCES scans (scan_id), 
	FOREIGN KEY(controller) REFERENCES users (name)
);
CREATE TABLE scans (
	scan_id TEXT NOT NULL, 
	slide_id TEXT NOT NULL, 
	assay TEXT NOT NULL, 
	status TEXT NOT NULL, 
	scale TEXT NOT NULL, 
	model TEXT NOT NULL, 
	folder TEXT NOT NULL, 
	afb_count INTEGER NOT NULL, 
	standard_fields FLOAT NOT NULL, 
	started_at DATETIME NOT NULL, 
	simulated BOOLEAN NOT NULL, 
	reason TEXT, 
	grade TEXT, flags JSON DEFAULT '[]' NOT NULL, 
	PRIMARY KEY (scan_id)
);
INSERT INTO "scans" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc','S-1','afb','inadequate','WHO/IUATLD','2268b6841dd2','scans/1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',4,1.49,'2027-01-04 13:56:43.646414',1,'Only 1 standard fields were read, and a result needs 50. 4 AFB seen, not graded.',NULL,'[]');
CREATE TABLE settings (
	name TEXT NOT NULL, 
	value JSON NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "settings" VALUES('laboratory','{"name": "Reference laboratory", "scale": "WHO", "hl7_host": "127.0.0.1", "hl7_port": 2575, "hl7_application": "", "hl7_facility": "", "fhir_url": null, "fhir_token": ""}');
CREATE TABLE signatures (
	scan_id TEXT NOT NULL, 
	revision INTEGER NOT NULL, 
	user TEXT NOT NULL, 
	record JSON NOT NULL, 
	PRIMARY KEY (scan_id, revision), 
	FOREIGN KEY(scan_id) REFERENCES scans (scan_id)
);
INSERT INTO "signatures" VALUES('1f216c92-3042-4e1f-8dc2-828ac5aa4bbc',1,'reviewer','{"scan_id": "1f216c92-3042-4e1f-8dc2-828ac5aa4bbc", "slide_id": "S-1", "revision": 1, "amendment": null, "signed_at": "2027-01-04T13:56:45.234466Z", "signer": "Reviewer", "laboratory": "Reference laboratory", "standing": {"result": "AFB seen, not graded", "afb_count": 5, "graded_afb": 5, "standard_fields": 1.487904768, "confirmed": 2, "undecided": 0, "fields_needed": null, "obstacle": null}, "symbol": "AFB seen, not graded", "scale": null, "comment": "", "specimen": {"patient_id": "P-1", "family_name": "", "given_name": "", "birth_date": null, "sex": null, "facility": "", "order_number": "", "collected_on": null, "purpose": null, "appearance": null, "remarks": ""}, "lot": "L1", "control": null, "marks": {"0": {"verdict": "accepted", "field": null, "x_px": null, "y_px": null}, "4": {"verdict": "accepted", "field": 53, "x_px": 5.0, "y_px": 5.0}}, "scanned_at": "2027-01-04T13:56:43.646414Z", "standard_field_mm2": 0.02, "flags": [], "simulated": true, "model": "2268b6841dd2", "software": "0.2.0"}');
CREATE TABLE tokens (
	digest TEXT NOT NULL, 
	user TEXT NOT NULL, 
	label TEXT, 
	expires_at DATETIME NOT NULL, 
	used_at DATETIME NOT NULL, 
	PRIMARY KEY (digest), 
	FOREIGN KEY(user) REFERENCES users (name)
);
CREATE TABLE users (
	name TEXT NOT NULL, 
	full_name TEXT NOT NULL, 
	role TEXT NOT NULL, 
	password_hash TEXT, 
	active BOOLEAN NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "users" VALUES('reviewer','Reviewer','reviewer',NULL,1);
INSERT INTO "users" VALUES('administrator','Administrator','administrator',NULL,1);
CREATE INDEX ix_scans_slide_id ON scans (slide_id);
CREATE INDEX ix_scans_started_at ON scans (started_at);
CREATE INDEX ix_cases_slide_key ON cases (slide_key);
CREATE INDEX ix_cases_register ON cases (started_at, day, state, result, slide_key, search);
CREATE INDEX ix_cases_state ON cases (state, started_at);
CREATE INDEX ix_cases_controls ON cases (control_state, lot);
CREATE INDEX ix_cases_day ON cases (day, control, state, result);
CREATE INDEX ix_audit_scan_id ON audit (scan_id);
CREATE TRIGGER signatures_no_update BEFORE update ON signatures BEGIN SELECT RAISE(ABORT, 'signatures is append-only'); END;
CREATE TRIGGER signatures_no_delete BEFORE delete ON signatures BEGIN SELECT RAISE(ABORT, 'signatures is append-only'); END;
CREATE TRIGGER audit_no_update BEFORE update ON audit BEGIN SELECT RAISE(ABORT, 'audit is append-only'); END;
CREATE TRIGGER audit_no_delete BEFORE delete ON audit BEGIN SELECT RAISE(ABORT, 'audit is append-only'); END;
CREATE INDEX ix_outbox_state ON outbox (state);
CREATE INDEX ix_outbox_scan_id ON outbox (scan_id);
COMMIT;
