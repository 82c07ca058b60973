-- A SQLite database as commit 980d602 wrote it.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE artifacts (
	finding_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (finding_id, name), 
	FOREIGN KEY(finding_id) REFERENCES findings (id)
);
INSERT INTO "artifacts" VALUES(1,'run.sh',X'23212F7573722F62696E2F656E7620626173680A232055736167653A202E2F72756E2E7368205B464F4C4445525F574954485F4F50545F414E445F4C4C435D0A2320457869747320776974682031207768696C652074686520627567206578697374732C2030206F6E636520697420697320676F6E652C20616E6420322069662069742063616E6E6F742074656C6C2E0A23205365656E20696E204C4C564D2032322E312E302E20434320616E642052554E206E616D6520746865204320636F6D70696C657220616E642074686520656D756C61746F722E0A736574202D750A62696E3D247B313A2D247B4C4C564D5F42494E3A2D7D7D0A5B202D6E20222462696E22205D207C7C2062696E3D24286469726E616D65202224287265616C7061746820222428636F6D6D616E64202D76206F70742D3232207C7C20636F6D6D616E64202D76206F7074207C7C206563686F202F6D697373696E672F6F707429222922290A5B202D7820222462696E2F62696E2F6F707422205D2026262062696E3D2462696E2F62696E0A5B202D7820222462696E2F6F707422205D202626205B202D7820222462696E2F6C6C6322205D207C7C207B206563686F202267697665206120666F6C646572207468617420686F6C6473206F707420616E64206C6C63223B206578697420323B207D0A62696E3D24287265616C7061746820222462696E22290A6364202224286469726E616D6520222430222922207C7C206578697420320A3A2022247B43433A3D63637D222022247B52554E3D7D220A776F726B3D24286D6B74656D70202D64290A747261702027726D202D7266202224776F726B222720455849540A0A2320416E6F746865722072656C65617365206D6179206C61636B20736F6D65206F662074686520666C6167732E0A666C6167733D28290A6B6E6F776E3D2428222462696E2F6F707422202D68656C702D68696464656E290A666F7220666C616720696E203B20646F0A2020202067726570202D71202D2D2022247B666C616725253D2A7D5B3D205D22203C3C3C22246B6E6F776E2220262620666C6167732B3D282224666C616722290A646F6E650A72656C656173653D2428222462696E2F6F707422202D2D76657273696F6E207C2067726570202D6F45202776657273696F6E205B302D395D2B27207C2067726570202D6F4520275B302D395D2B27290A0A2320617474656D70742046494C4520504153534553204C4C435F415247554D454E54532E2E2E0A617474656D70742829207B0A202020206C6F63616C2066696C653D2431207061737365733D24320A20202020736869667420320A202020205B20222472656C6561736522202D6765203138205D207C7C207061737365733D247B7061737365732F2F3C6E6F2D7665726966792D666978706F696E743E2F7D0A20202020222462696E2F6F707422202D7061737365733D766572696679202D64697361626C652D6F757470757420222466696C652220323E2F6465762F6E756C6C207C7C2072657475726E2030202023207772697474656E20666F722061206E657765722072656C656173650A202020206563686F20222466696C653A206F7074202D7061737365733D272470617373657327202D6D747269706C653D7838365F36342D756E6B6E6F776E2D6C696E75782D676E75202D6D6370753D7838362D363420247B666C6167735B2A5D7D207C206C6C6320242A220A2020202074726965643D7965730A2020202074696D656F757420363020222462696E2F6F707422202D53202D7061737365733D222470617373657322202D6D747269706C653D7838365F36342D756E6B6E6F776E2D6C696E75782D676E75202D6D6370753D7838362D36342022247B666C6167735B405D7D2220222466696C6522202D6F202224776F726B2F6F70742E6C6C22207C7C2072657475726E20310A20202020736564202D69202D452027732F20227461726765742D286370757C666561747572657329223D225B5E225D2A222F2F6727202224776F726B2F6F70742E6C6C220A2020202074696D656F757420363020222462696E2F6C6C632220222440222022247B666C6167735B405D7D22202D72656C6F636174696F6E2D6D6F64656C3D706963202D66696C65747970653D6F626A202224776F726B2F6F70742E6C6C22202D6F202224776F726B2F636F64652E6F22207C7C2072657475726E20310A20202020244343202D77206472697665722E63202224776F726B2F636F64652E6F22202D6C6D202D6F202224776F726B2F7465737422207C7C206578697420320A202020205B202D7A20222452554E22205D207C7C20636F6D6D616E64202D762022247B52554E2525202A7D22203E2F6465762F6E756C6C207C7C207B206563686F2022247B52554E2525202A7D206973206E6F7420696E7374616C6C6564223B206578697420323B207D0A2020202074696D656F7574203630202452554E202224776F726B2F7465737422207C7C2072657475726E20310A7D0A0A74726965643D0A2320546865206775696C7479207061737320616C6F6E652E0A617474656D7074206265666F72652E6C6C20736C702D766563746F72697A6572202D4F30202D6D747269706C653D7838365F36342D756E6B6E6F776E2D6C696E75782D676E75202D6D6370753D7838362D3634207C7C207B206563686F20224641494C3A2074686520627567206973207468657265223B206578697420313B207D0A23205468652077686F6C6520706970656C696E652C2066726F6D20495220746861742065766572792072656C656173652072656164732E0A617474656D707420696E7075742E6C6C202764656661756C743C4F333E27202D4F33202D6D747269706C653D7838365F36342D756E6B6E6F776E2D6C696E75782D676E75202D6D6370753D7838362D3634207C7C207B206563686F20224641494C3A2074686520627567206973207468657265223B206578697420313B207D0A5B202D6E202224747269656422205D207C7C207B206563686F202274686973204C4C564D2063616E6E6F74207265616420746865204952223B206578697420323B207D0A6563686F202250415353220A');
CREATE TABLE campaigns (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	command TEXT NOT NULL, 
	signature TEXT NOT NULL, 
	seed TEXT NOT NULL, 
	host TEXT NOT NULL, 
	process TEXT NOT NULL, 
	targets JSON NOT NULL, 
	gaps JSON NOT NULL, 
	workers INTEGER NOT NULL, 
	started DATETIME NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	running BOOLEAN NOT NULL, 
	next_batch BIGINT NOT NULL, 
	programs BIGINT NOT NULL, 
	checks BIGINT NOT NULL, 
	cpu_seconds DOUBLE NOT NULL
);
INSERT INTO "campaigns" VALUES(1,'run','','7','host','16650 178090','["planted:d74185"]','[]',0,'2027-01-02 20:33:01.366761','2027-01-02 20:33:07.539094',0,1,32,128,0.0);
CREATE TABLE events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	finding_id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	kind TEXT NOT NULL, 
	old TEXT NOT NULL, 
	new TEXT NOT NULL, 
	text TEXT NOT NULL, 
	FOREIGN KEY(finding_id) REFERENCES findings (id)
);
INSERT INTO "events" VALUES(1,1,'2027-01-02 20:33:02.081771','found','','','On planted:d74185 22.1.0.');
INSERT INTO "events" VALUES(2,2,'2027-01-02 20:33:02.728643','found','','','On llvm 22.1.0.');
INSERT INTO "events" VALUES(3,3,'2027-01-02 20:33:04.255830','found','','','On xla 0.10.2.');
INSERT INTO "events" VALUES(4,4,'2027-01-02 20:33:07.356772','found','','','On xla 0.10.2.');
INSERT INTO "events" VALUES(5,2,'2027-01-02 20:33:07.537736','status','new','reported','');
INSERT INTO "events" VALUES(6,2,'2027-01-02 20:33:07.537908','upstream','','https://bugs.example/1','');
INSERT INTO "events" VALUES(7,2,'2027-01-02 20:33:07.537958','note','','','Sent upstream.');
CREATE TABLE findings (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	status TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	component TEXT NOT NULL, 
	pass_name TEXT NOT NULL, 
	target TEXT NOT NULL, 
	spec TEXT NOT NULL, 
	version TEXT NOT NULL, 
	tested_build TEXT NOT NULL, 
	hits BIGINT NOT NULL, 
	instructions INTEGER NOT NULL, 
	first_seen DATETIME NOT NULL, 
	last_seen DATETIME NOT NULL, 
	announce_at DATETIME, 
	merged_into INTEGER, 
	essentials TEXT NOT NULL, 
	words TEXT NOT NULL, 
	upstream TEXT NOT NULL, 
	cause JSON NOT NULL, 
	FOREIGN KEY(merged_into) REFERENCES findings (id)
);
INSERT INTO "findings" VALUES(1,'new','wrong-result','llvm','slp-vectorizer','planted:d74185','planted:d74185','22.1.0','22.1.0',1,2,'2027-01-02 20:33:02.079423','2027-01-02 20:33:02.084391','2027-01-02 20:33:02.076620',NULL,'','wrong-result llvm slp-vectorizer planted:d74185 22.1.0','','{"site": "wrong-result llvm slp-vectorizer", "essentials": [], "effect": [], "types": [], "last": ""}');
INSERT INTO "findings" VALUES(2,'reported','wrong-result','llvm','slp-vectorizer','llvm','llvm','22.1.0','22.1.0',1,5,'2027-01-02 20:33:02.727240','2027-01-02 20:33:02.729598','2027-01-02 20:33:02.726646',NULL,'convert to float, widen','wrong-result llvm slp-vectorizer 22.1.0 convert to float, widen','https://bugs.example/1','{"site": "wrong-result llvm slp-vectorizer", "essentials": ["convert to float", "widen"], "effect": ["-sext"], "types": [], "last": ""}');
INSERT INTO "findings" VALUES(3,'new','wrong-result','xla','algsimp','xla','xla','0.10.2','0.10.2',1,4,'2027-01-02 20:33:04.254704','2027-01-02 20:33:04.256716','2027-01-02 20:33:04.254287',NULL,'clamp, maximum','wrong-result xla algsimp 0.10.2 clamp, maximum','','{"site": "wrong-result xla algsimp", "essentials": ["clamp", "maximum"], "effect": [], "types": [], "last": "maximum"}');
INSERT INTO "findings" VALUES(4,'new','crash','xla','algsimp','xla','xla','0.10.2','0.10.2',1,6,'2027-01-02 20:33:07.355448','2027-01-02 20:33:07.357660','2027-01-02 20:33:07.354896',NULL,'reduce-window','crash xla algsimp 0.10.2 algebraic_simplifier.cc:586 hlo_computation.cc:1766 reduce-window','','{"site": "crash xla  algebraic_simplifier.cc:586 hlo_computation.cc:1766", "essentials": ["reduce-window"], "effect": [], "types": [], "last": "reduce-window"}');
CREATE TABLE hits (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	finding_id INTEGER NOT NULL, 
	number BIGINT NOT NULL, 
	seen DATETIME NOT NULL, 
	settings JSON NOT NULL, 
	target TEXT NOT NULL, 
	version TEXT NOT NULL, 
	seed TEXT, 
	case_text TEXT, 
	FOREIGN KEY(finding_id) REFERENCES findings (id)
);
INSERT INTO "hits" VALUES(1,1,1,'2027-01-02 20:33:02.083351','{"opt": 3, "arch": "x86_64", "cpu": "x86-64", "passes_only": ["none"]}','planted:d74185','22.1.0',NULL,'// wrong-result in llvm, pass slp-vectorizer
// hlofuzz format: 1
// hlofuzz target: planted:d74185
// hlofuzz version: 22.1.0
// hlofuzz settings: {"opt": 3, "arch": "x86_64", "cpu": "x86-64", "passes_only": ["none"]}
// hlofuzz arg0: f32[] 0
HloModule wrong_lane

ENTRY main {
  gain = f32[] parameter(0)
  ROOT gains = f32[4] broadcast(gain), dimensions={}
}
');
INSERT INTO "hits" VALUES(2,2,1,'2027-01-02 20:33:02.729113','{"opt": 3, "arch": "x86_64", "cpu": "x86-64", "passes_only": ["none"]}','llvm','22.1.0',NULL,'// wrong-result in llvm, pass slp-vectorizer
// hlofuzz format: 1
// hlofuzz target: llvm
// hlofuzz version: 22.1.0
// hlofuzz settings: {"opt": 3, "arch": "x86_64", "cpu": "x86-64", "passes_only": ["none"]}
// hlofuzz arg0: s32[2] {-1, 0}
HloModule unsigned_convert_narrowed

ENTRY main {
  x = s32[2] parameter(0)
  unsigned = u64[2] convert(x)
  real = f32[2] convert(unsigned)
  constant.1 = f32[2] constant({1, 1})
  ROOT sum = f32[2] add(real, constant.1)
}
');
INSERT INTO "hits" VALUES(3,3,1,'2027-01-02 20:33:04.256259','{"opt": 3}','xla','0.10.2',NULL,'// wrong-result in xla, pass algsimp
// hlofuzz format: 1
// hlofuzz target: xla
// hlofuzz version: 0.10.2
// hlofuzz settings: {"opt": 3}
// hlofuzz arg0: s32[] 1
// hlofuzz arg1: s32[] 0
HloModule m

ENTRY main {
  lo = s32[] parameter(0)
  x = s32[] parameter(1)
  c = s32[] clamp(lo, x, x)
  ROOT r = s32[] maximum(c, lo)
}
');
INSERT INTO "hits" VALUES(4,4,1,'2027-01-02 20:33:07.357202','{"opt": 3}','xla','0.10.2',NULL,'// crash in xla, pass algsimp
// hlofuzz format: 1
// hlofuzz target: xla
// hlofuzz version: 0.10.2
// hlofuzz settings: {"opt": 3}
// hlofuzz arg0: s32[3] {0, 0, 0}
// hlofuzz arg1: s32[] 0
HloModule unit_window_negative_pad

add_s32 {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT r = s32[] add(a, b)
}

ENTRY main {
  x = s32[3] parameter(0)
  was_z = s32[] parameter(1)
  ROOT r = s32[1] reduce-window(x, was_z), window={size=1 pad=0_-2}, to_apply=add_s32
}
');
CREATE TABLE jobs (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	owner INTEGER, 
	finding_id INTEGER, 
	attempts INTEGER NOT NULL, 
	created DATETIME NOT NULL, 
	kind TEXT NOT NULL, 
	state TEXT NOT NULL, 
	spec TEXT NOT NULL, 
	verdict TEXT, 
	detail TEXT NOT NULL, 
	payload TEXT NOT NULL, 
	reduced TEXT, 
	FOREIGN KEY(owner) REFERENCES campaigns (id), 
	FOREIGN KEY(finding_id) REFERENCES findings (id)
);
INSERT INTO "jobs" VALUES(1,NULL,1,0,'2027-01-02 20:33:02.073888','upload','done','planted:d74185','wrong-result','Reduced to 2 instructions from 16, in 13 tests.','','// hlofuzz format: 1
// hlofuzz target: planted:d74185
// hlofuzz version: 22.1.0
// hlofuzz settings: {"opt": 3, "arch": "x86_64", "cpu": "x86-64", "passes_only": ["none"]}
// hlofuzz arg0: f32[] 0
HloModule wrong_lane

ENTRY main {
  gain = f32[] parameter(0)
  ROOT gains = f32[4] broadcast(gain), dimensions={}
}
');
INSERT INTO "jobs" VALUES(3,NULL,2,0,'2027-01-02 20:33:02.724052','upload','done','llvm','wrong-result','Reduced to 5 instructions from 8, in 47 tests.','','// hlofuzz format: 1
// hlofuzz target: llvm
// hlofuzz version: 22.1.0
// hlofuzz settings: {"opt": 3, "arch": "x86_64", "cpu": "x86-64", "passes_only": ["none"]}
// hlofuzz arg0: s32[2] {-1, 0}
HloModule unsigned_convert_narrowed

ENTRY main {
  x = s32[2] parameter(0)
  unsigned = u64[2] convert(x)
  real = f32[2] convert(unsigned)
  constant.1 = f32[2] constant({1, 1})
  ROOT sum = f32[2] add(real, constant.1)
}
');
INSERT INTO "jobs" VALUES(4,NULL,2,0,'2027-01-02 20:33:02.728746','study','waiting','llvm',NULL,'','',NULL);
INSERT INTO "jobs" VALUES(5,NULL,3,0,'2027-01-02 20:33:04.252957','upload','done','xla','wrong-result','Reduced to 4 instructions from 5, in 35 tests.','','// hlofuzz format: 1
// hlofuzz target: xla
// hlofuzz version: 0.10.2
// hlofuzz settings: {"opt": 3}
// hlofuzz arg0: s32[] 1
// hlofuzz arg1: s32[] 0
HloModule m

ENTRY main {
  lo = s32[] parameter(0)
  x = s32[] parameter(1)
  c = s32[] clamp(lo, x, x)
  ROOT r = s32[] maximum(c, lo)
}
');
INSERT INTO "jobs" VALUES(6,NULL,3,0,'2027-01-02 20:33:04.255925','study','waiting','xla',NULL,'','',NULL);
INSERT INTO "jobs" VALUES(7,NULL,4,0,'2027-01-02 20:33:07.352679','upload','done','xla','crash','Reduced to 6 instructions from 6, in 22 tests.','','// hlofuzz format: 1
// hlofuzz target: xla
// hlofuzz version: 0.10.2
// hlofuzz settings: {"opt": 3}
// hlofuzz arg0: s32[3] {0, 0, 0}
// hlofuzz arg1: s32[] 0
HloModule unit_window_negative_pad

add_s32 {
  a = s32[] parameter(0)
  b = s32[] parameter(1)
  ROOT r = s32[] add(a, b)
}

ENTRY main {
  x = s32[3] parameter(0)
  was_z = s32[] parameter(1)
  ROOT r = s32[1] reduce-window(x, was_z), window={size=1 pad=0_-2}, to_apply=add_s32
}
');
INSERT INTO "jobs" VALUES(8,NULL,4,0,'2027-01-02 20:33:07.356874','study','waiting','xla',NULL,'','',NULL);
INSERT INTO "jobs" VALUES(9,NULL,NULL,0,'2027-01-02 20:33:07.534673','reduce','waiting','planted:d74185','wrong-result','','[{"quarry":{"target":"planted:d74185","pins":{"flags":["-slp-threshold=-5"]},"baseline":"llvm","aim":"everything"},"verdict":"wrong-result","case":{"text":"// hlofuzz format: 1\n// hlofuzz target: planted:d74185\n// hlofuzz version: 22.1.0\n// hlofuzz settings: {\"opt\": 2, \"arch\": \"x86_64\", \"cpu\": \"znver4\", \"passes_only\": [\"fusion\"]}\n// hlofuzz arg0: f32[] 0.3209614\n// hlofuzz arg1: f32[2,2] {{0.88208365, 0.81931275}, {0.6094916, 0.9036245}}\n// hlofuzz arg2: f32[4,4] {{0.11576906, 0.119281754, 0.5113176, 0.19233365}, {0.8015828, 0.23419163, 0.626789, 0.7587806}, {0.17573953, 0.3651558, 0.61733323, 0.95486164}, {0.52701837, 0.055618826, 0.39929974, 0.26799536}}\nHloModule wrong_lane\n\nENTRY main {\n  gain = f32[] parameter(0)\n  left = f32[2,2] parameter(1)\n  right = f32[4,4] parameter(2)\n  square = f32[2,2] dot(left, left), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n  gains = f32[2,2] broadcast(gain), dimensions={}\n  scaled = f32[2,2] multiply(square, gains)\n  outer = f32[2,4,2,4] broadcast(scaled), dimensions={0,2}\n  inner = f32[2,4,2,4] broadcast(right), dimensions={1,3}\n  product = f32[2,4,2,4] multiply(outer, inner)\n  matrix = f32[8,8] reshape(product)\n  row = s32[8,8] iota(), iota_dimension=0\n  column = s32[8,8] iota(), iota_dimension=1\n  diagonal = pred[8,8] compare(row, column), direction=EQ\n  zero = f32[] constant(0)\n  zeros = f32[8,8] broadcast(zero), dimensions={}\n  ROOT kept = f32[8,8] select(diagonal, matrix, zeros)\n}\n","sidecar":null},"symptom":"Expected literal:\nf32[8,8] {\n  { 0.04746619, 0, 0, 0, 0, 0, 0, 0 },\n  { 0, 0.09602034, 0, 0, 0, 0, 0, 0 },\n  { 0, 0, 0.2531113, 0, 0, 0, 0, 0 },\n  { 0, 0, 0, 0.10988013, 0, 0, 0, 0 },\n  { 0, 0, 0, 0, 0.04889547, 0, 0, 0 },\n  { 0, 0, 0, 0, 0, 0.09891166, 0, 0 },\n  { 0, 0, 0, 0, 0, 0, 0.26073286, 0 },\n  { 0, 0, 0, 0, 0, 0, 0, 0.11318879 }\n}\n\nActual literal:\nf32[8,8] {\n  { 0.04746619, **1**, 0, 0, 0, 0, 0, 0 },\n  { 0, **1**, 0, 0, 0, 0, 0, 0 },\n  { 0, **1**, 0.2531113, 0, 0, 0, 0, 0 },\n  { 0, **1**, 0, 0.10988013, 0, 0, 0, 0 },\n  { 0, **1**, 0, 0, 0.04889547, 0, 0, 0 },\n  { 0, **1**, 0, 0, 0, 0.09891166, 0, 0 },\n  { 0, **1**, 0, 0, 0, 0, 0.26073286, 0 },\n  { 0, **1**, 0, 0, 0, 0, 0, 0.11318879 }\n}\n\n8 of 64 elements of out0 (f32[8,8]) are wrong:\n  [0, 1] is 1; allowed: exactly 0\n  [1, 1] is 1; allowed: exactly 0.09602034\n  [2, 1] is 1; allowed: exactly 0\n  [3, 1] is 1; allowed: exactly 0\n  [4, 1] is 1; allowed: exactly 0\n  [5, 1] is 1; allowed: exactly 0\n  [6, 1] is 1; allowed: exactly 0\n  [7, 1] is 1; allowed: exactly 0\nNo permitted freedom (library functions within 8 ULP) can change these elements on this input.","repeats":[3,3],"ours":false}]',NULL);
INSERT INTO "jobs" VALUES(10,NULL,NULL,0,'2027-01-02 20:33:07.534675','reduce','unrepeated','planted:d74185','wrong-result','','[{"quarry":{"target":"planted:d74185","pins":{},"baseline":null,"aim":null},"verdict":"wrong-result","case":{"text":"// hlofuzz format: 1\n// hlofuzz target: planted:d74185\n// hlofuzz version: 22.1.0\n// hlofuzz settings: {\"opt\": 2, \"arch\": \"x86_64\", \"cpu\": \"znver4\", \"passes_only\": [\"fusion\"]}\n// hlofuzz arg0: f32[] 0.3209614\n// hlofuzz arg1: f32[2,2] {{0.88208365, 0.81931275}, {0.6094916, 0.9036245}}\n// hlofuzz arg2: f32[4,4] {{0.11576906, 0.119281754, 0.5113176, 0.19233365}, {0.8015828, 0.23419163, 0.626789, 0.7587806}, {0.17573953, 0.3651558, 0.61733323, 0.95486164}, {0.52701837, 0.055618826, 0.39929974, 0.26799536}}\nHloModule wrong_lane\n\nENTRY main {\n  gain = f32[] parameter(0)\n  left = f32[2,2] parameter(1)\n  right = f32[4,4] parameter(2)\n  square = f32[2,2] dot(left, left), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n  gains = f32[2,2] broadcast(gain), dimensions={}\n  scaled = f32[2,2] multiply(square, gains)\n  outer = f32[2,4,2,4] broadcast(scaled), dimensions={0,2}\n  inner = f32[2,4,2,4] broadcast(right), dimensions={1,3}\n  product = f32[2,4,2,4] multiply(outer, inner)\n  matrix = f32[8,8] reshape(product)\n  row = s32[8,8] iota(), iota_dimension=0\n  column = s32[8,8] iota(), iota_dimension=1\n  diagonal = pred[8,8] compare(row, column), direction=EQ\n  zero = f32[] constant(0)\n  zeros = f32[8,8] broadcast(zero), dimensions={}\n  ROOT kept = f32[8,8] select(diagonal, matrix, zeros)\n}\n","sidecar":null},"symptom":"Expected literal:\nf32[8,8] {\n  { 0.04746619, 0, 0, 0, 0, 0, 0, 0 },\n  { 0, 0.09602034, 0, 0, 0, 0, 0, 0 },\n  { 0, 0, 0.2531113, 0, 0, 0, 0, 0 },\n  { 0, 0, 0, 0.10988013, 0, 0, 0, 0 },\n  { 0, 0, 0, 0, 0.04889547, 0, 0, 0 },\n  { 0, 0, 0, 0, 0, 0.09891166, 0, 0 },\n  { 0, 0, 0, 0, 0, 0, 0.26073286, 0 },\n  { 0, 0, 0, 0, 0, 0, 0, 0.11318879 }\n}\n\nActual literal:\nf32[8,8] {\n  { 0.04746619, **1**, 0, 0, 0, 0, 0, 0 },\n  { 0, **1**, 0, 0, 0, 0, 0, 0 },\n  { 0, **1**, 0.2531113, 0, 0, 0, 0, 0 },\n  { 0, **1**, 0, 0.10988013, 0, 0, 0, 0 },\n  { 0, **1**, 0, 0, 0.04889547, 0, 0, 0 },\n  { 0, **1**, 0, 0, 0, 0.09891166, 0, 0 },\n  { 0, **1**, 0, 0, 0, 0, 0.26073286, 0 },\n  { 0, **1**, 0, 0, 0, 0, 0, 0.11318879 }\n}\n\n8 of 64 elements of out0 (f32[8,8]) are wrong:\n  [0, 1] is 1; allowed: exactly 0\n  [1, 1] is 1; allowed: exactly 0.09602034\n  [2, 1] is 1; allowed: exactly 0\n  [3, 1] is 1; allowed: exactly 0\n  [4, 1] is 1; allowed: exactly 0\n  [5, 1] is 1; allowed: exactly 0\n  [6, 1] is 1; allowed: exactly 0\n  [7, 1] is 1; allowed: exactly 0\nNo permitted freedom (library functions within 8 ULP) can change these elements on this input.","repeats":[0,8],"ours":false}]',NULL);
CREATE TABLE periods (
	start DATETIME NOT NULL, 
	checks BIGINT NOT NULL, 
	PRIMARY KEY (start)
);
INSERT INTO "periods" VALUES('2027-01-02 20:30:00.000000',128);
CREATE TABLE reports (
	finding_id INTEGER NOT NULL, 
	diagnosis TEXT NOT NULL, 
	study TEXT, 
	PRIMARY KEY (finding_id), 
	FOREIGN KEY(finding_id) REFERENCES findings (id)
);
INSERT INTO "reports" VALUES(1,'[{"verdict":"wrong-result","target":"planted:d74185","version":"22.1.0","settings":{"opt":3,"arch":"x86_64","cpu":"x86-64","passes_only":["none"]},"case":{"text":"// wrong-result in llvm, pass slp-vectorizer\n// hlofuzz format: 1\n// hlofuzz target: planted:d74185\n// hlofuzz version: 22.1.0\n// hlofuzz settings: {\"opt\": 3, \"arch\": \"x86_64\", \"cpu\": \"x86-64\", \"passes_only\": [\"none\"]}\n// hlofuzz arg0: f32[] 0\nHloModule wrong_lane\n\nENTRY main {\n  gain = f32[] parameter(0)\n  ROOT gains = f32[4] broadcast(gain), dimensions={}\n}\n","sidecar":null},"instructions":2,"culprit":{"component":"llvm","name":"slp-vectorizer","evidence":["The IR is right before pass 92 of 111, slp-vectorizer, and wrong after it, when compiled by the bundled LLVM''s back end at -O0 for x86-64."],"before":"; ModuleID = ''<string>''\nsource_filename = \"<string>\"\ntarget datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128\"\ntarget triple = \"x86_64-unknown-linux-gnu\"\n\n; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite)\ndefine void @entry(ptr noalias readonly align 64 captures(none) dereferenceable(4) %arg0, ptr noalias writeonly align 64 captures(none) dereferenceable(16) initializes((0, 16)) %out0, ptr noalias readnone captures(none) %arena) local_unnamed_addr #0 {\nstart:\n  %v5 = load float, ptr %arg0, align 64\n  store float %v5, ptr %out0, align 64\n  %v6.1 = getelementptr inbounds nuw i8, ptr %out0, i64 4\n  store float %v5, ptr %v6.1, align 4\n  %v6.2 = getelementptr inbounds nuw i8, ptr %out0, i64 8\n  store float %v5, ptr %v6.2, align 8\n  %v6.3 = getelementptr inbounds nuw i8, ptr %out0, i64 12\n  store float %v5, ptr %v6.3, align 4\n  ret void\n}\n\nattributes #0 = { mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite) }\n","after":"; ModuleID = ''<string>''\nsource_filename = \"<string>\"\ntarget datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128\"\ntarget triple = \"x86_64-unknown-linux-gnu\"\n\n; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite)\ndefine void @entry(ptr noalias readonly align 64 captures(none) dereferenceable(4) %arg0, ptr noalias writeonly align 64 captures(none) dereferenceable(16) initializes((0, 16)) %out0, ptr noalias readnone captures(none) %arena) local_unnamed_addr #0 {\nstart:\n  %v5 = load float, ptr %arg0, align 64\n  %0 = insertelement <4 x float> poison, float %v5, i32 0\n  %1 = shufflevector <4 x float> %0, <4 x float> poison, <4 x i32> zeroinitializer\n  %planted440 = insertelement <4 x float> %1, float 1.000000e+00, i64 1\n  store <4 x float> %planted440, ptr %out0, align 64\n  ret void\n}\n\nattributes #0 = { mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite) }\n","back_end":false,"needs":[],"broken_promise":""},"cause":{"site":"wrong-result llvm slp-vectorizer","essentials":[],"effect":[],"types":[],"last":""},"symptom":"Expected literal:\nf32[4] { 0, 0, 0, 0 }\n\nActual literal:\nf32[4] { 0, **1**, 0, 0 }\n\n1 of 4 elements of out0 (f32[4]) are wrong:\n  [1] is 1; allowed: exactly 0\nNo permitted freedom (library functions within 8 ULP) can change these elements on this input.","repeats":[3,3],"tests":13,"grid":{"output":0,"shape":"f32[4]","size":4,"wrong":1,"rows":[[{"place":[0],"expected":"0","actual":"0","wrong":false},{"place":[1],"expected":"0","actual":"1","wrong":true},{"place":[2],"expected":"0","actual":"0","wrong":false},{"place":[3],"expected":"0","actual":"0","wrong":false}]]}}]','[{"passes":[["input","same"],["op-expander","same"],["call-inliner","same"],["batchnorm-expander","same"],["fft-expander","same"],["solver-expander","same"],["complex-expander","same"],["copy-insertion","same"]],"change":"","settings":[["opt=3 arch=x86_64 cpu=znver4","wrong-result"],["opt=0 arch=x86_64 cpu=znver4","agree"],["opt=1 arch=x86_64 cpu=znver4","agree"],["opt=2 arch=x86_64 cpu=znver4 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=znver4 unrolled_kernels=16 passes_only=none","wrong-result"],["opt=3 arch=x86_64 cpu=znver4 flags=-vectorize-loops=false,-vectorize-slp=false","agree"],["opt=3 arch=x86_64 cpu=znver4 flags=-vectorize-loops=false,-slp-threshold=-100 straight=64 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=znver4 flags=-vectorize-loops=false,-slp-threshold=-100 expose_poison=true straight=64 passes_only=fusion","wrong-result"],["opt=2 arch=x86_64 cpu=znver4 flags=-vectorize-slp=false,-force-vector-width=4,-force-vector-interleave=2 passes_only=fusion","agree"],["opt=3 arch=x86_64 cpu=znver4 flags=-force-vector-width=8,-prefer-predicate-over-epilogue=predicate-dont-vectorize runtime_trips=true","agree"],["opt=3 arch=x86_64 cpu=znver4 flags=-unroll-count=2 index_bits=32 branches=true expand_intrinsics=true unrolled_kernels=1000","wrong-result"],["opt=2 arch=x86_64 cpu=znver4 passes=none vector_lanes=4","agree"],["opt=3 arch=x86_64 cpu=znver4 fast_math=fast","wrong-result"],["opt=3 arch=x86_64 cpu=x86-64 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=x86-64 straight=64 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=haswell passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=haswell straight=64 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=x86-64-v4 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=x86-64-v4 straight=64 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=x86-64-v4 vector_bits=512 passes_only=fusion","wrong-result"],["opt=3 arch=x86_64 cpu=x86-64-v4 vector_bits=512 straight=64 passes_only=fusion","wrong-result"]],"problems":[]}]');
INSERT INTO "reports" VALUES(2,'[{"verdict":"wrong-result","target":"llvm","version":"22.1.0","settings":{"opt":3,"arch":"x86_64","cpu":"x86-64","passes_only":["none"]},"case":{"text":"// wrong-result in llvm, pass slp-vectorizer\n// hlofuzz format: 1\n// hlofuzz target: llvm\n// hlofuzz version: 22.1.0\n// hlofuzz settings: {\"opt\": 3, \"arch\": \"x86_64\", \"cpu\": \"x86-64\", \"passes_only\": [\"none\"]}\n// hlofuzz arg0: s32[2] {-1, 0}\nHloModule unsigned_convert_narrowed\n\nENTRY main {\n  x = s32[2] parameter(0)\n  unsigned = u64[2] convert(x)\n  real = f32[2] convert(unsigned)\n  constant.1 = f32[2] constant({1, 1})\n  ROOT sum = f32[2] add(real, constant.1)\n}\n","sidecar":null},"instructions":5,"culprit":{"component":"llvm","name":"slp-vectorizer","evidence":["The IR is right before pass 112 of 131, slp-vectorizer, and wrong after it, when compiled by the bundled LLVM''s back end at -O0 for x86-64, lane by lane."],"before":"; ModuleID = ''<string>''\nsource_filename = \"<string>\"\ntarget datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128\"\ntarget triple = \"x86_64-unknown-linux-gnu\"\n\n; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite)\ndefine void @entry(ptr noalias readonly align 64 captures(none) dereferenceable(8) %arg0, ptr noalias writeonly align 64 captures(none) dereferenceable(8) initializes((0, 8)) %out0, ptr noalias readnone captures(none) %arena) local_unnamed_addr #0 {\nstart:\n  %v8 = load i32, ptr %arg0, align 64\n  %v9 = sext i32 %v8 to i64\n  %v7.1 = getelementptr inbounds nuw i8, ptr %arg0, i64 4\n  %v8.1 = load i32, ptr %v7.1, align 4\n  %v9.1 = sext i32 %v8.1 to i64\n  %v19 = uitofp i64 %v9 to float\n  %v19.1 = uitofp i64 %v9.1 to float\n  %v31 = fadd float %v19, 1.000000e+00\n  store float %v31, ptr %out0, align 64\n  %v31.1 = fadd float %v19.1, 1.000000e+00\n  %v32.1 = getelementptr inbounds nuw i8, ptr %out0, i64 4\n  store float %v31.1, ptr %v32.1, align 4\n  ret void\n}\n\nattributes #0 = { mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite) }\n","after":"; ModuleID = ''<string>''\nsource_filename = \"<string>\"\ntarget datalayout = \"e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128\"\ntarget triple = \"x86_64-unknown-linux-gnu\"\n\n; Function Attrs: mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite)\ndefine void @entry(ptr noalias readonly align 64 captures(none) dereferenceable(8) %arg0, ptr noalias writeonly align 64 captures(none) dereferenceable(8) initializes((0, 8)) %out0, ptr noalias readnone captures(none) %arena) local_unnamed_addr #0 {\nstart:\n  %0 = load <2 x i32>, ptr %arg0, align 64\n  %1 = uitofp <2 x i32> %0 to <2 x float>\n  %2 = fadd <2 x float> %1, splat (float 1.000000e+00)\n  store <2 x float> %2, ptr %out0, align 64\n  ret void\n}\n\nattributes #0 = { mustprogress nofree norecurse nosync nounwind willreturn memory(argmem: readwrite) }\n","back_end":false,"needs":[],"broken_promise":""},"cause":{"site":"wrong-result llvm slp-vectorizer","essentials":["widen","convert to float"],"effect":["-sext"],"types":[],"last":""},"symptom":"Expected literal:\nf32[2] { 1.8446744e+19, 1 }\n\nActual literal:\nf32[2] { **4.2949673e+09**, 1 }\n\n1 of 2 elements of out0 (f32[2]) are wrong:\n  [0] is 4.2949673e+09; allowed: exactly 1.8446744e+19\nNo permitted freedom (library functions within 8 ULP) can change these elements on this input.","repeats":[3,3],"tests":47,"grid":{"output":0,"shape":"f32[2]","size":2,"wrong":1,"rows":[[{"place":[0],"expected":"1.8446744e+19","actual":"4.2949673e+09","wrong":true},{"place":[1],"expected":"1","actual":"1","wrong":false}]]}}]',NULL);
INSERT INTO "reports" VALUES(3,'[{"verdict":"wrong-result","target":"xla","version":"0.10.2","settings":{"opt":3},"case":{"text":"// wrong-result in xla, pass algsimp\n// hlofuzz format: 1\n// hlofuzz target: xla\n// hlofuzz version: 0.10.2\n// hlofuzz settings: {\"opt\": 3}\n// hlofuzz arg0: s32[] 1\n// hlofuzz arg1: s32[] 0\nHloModule m\n\nENTRY main {\n  lo = s32[] parameter(0)\n  x = s32[] parameter(1)\n  c = s32[] clamp(lo, x, x)\n  ROOT r = s32[] maximum(c, lo)\n}\n","sidecar":null},"instructions":4,"culprit":{"component":"xla","name":"algsimp","evidence":["algsimp changes the value of c.1: element [] was 1, and is now 0."],"before":"HloModule m, entry_computation_layout={(s32[], s32[])->s32[]}\n\nENTRY %main.1 (lo.1: s32[], x.1: s32[]) -> s32[] {\n  %lo.1 = s32[] parameter(0), metadata={op_name=\"lo\"}\n  %x.1 = s32[] parameter(1), metadata={op_name=\"x\"}\n  %c.1 = s32[] clamp(%lo.1, %x.1, %x.1), metadata={op_name=\"c\"}\n  ROOT %r.1 = s32[] maximum(%c.1, %lo.1), metadata={op_name=\"r\"}\n}\n\n","after":"HloModule m, entry_computation_layout={(s32[], s32[])->s32[]}\n\nENTRY %main.1 (lo.1: s32[], x.1: s32[]) -> s32[] {\n  %lo.1 = s32[] parameter(0), metadata={op_name=\"lo\"}\n  %x.1 = s32[] parameter(1), metadata={op_name=\"x\"}\n  ROOT %c.1 = s32[] clamp(%lo.1, %x.1, %x.1), metadata={op_name=\"c\"}\n}\n\n","back_end":false,"needs":[],"broken_promise":""},"cause":{"site":"wrong-result xla algsimp","essentials":["maximum","clamp"],"effect":[],"types":[],"last":"maximum"},"symptom":"Expected literal:\ns32[] 1\n\nActual literal:\ns32[] **0**\n\n1 of 1 elements of out0 (s32[]) are wrong:\n  [] is 0; allowed: exactly 1\nNo permitted freedom (fused multiply-add, regrouped sums and products, zeros of either sign, algebra that ignores overflow, flushed subnormals, excess precision, any order of reduction, library functions within 20 ULP) can change these elements on this input.","repeats":[3,3],"tests":35,"grid":{"output":0,"shape":"s32[]","size":1,"wrong":1,"rows":[[{"place":[],"expected":"1","actual":"0","wrong":true}]]}}]',NULL);
INSERT INTO "reports" VALUES(4,'[{"verdict":"crash","target":"xla","version":"0.10.2","settings":{"opt":3},"case":{"text":"// crash in xla, pass algsimp\n// hlofuzz format: 1\n// hlofuzz target: xla\n// hlofuzz version: 0.10.2\n// hlofuzz settings: {\"opt\": 3}\n// hlofuzz arg0: s32[3] {0, 0, 0}\n// hlofuzz arg1: s32[] 0\nHloModule unit_window_negative_pad\n\nadd_s32 {\n  a = s32[] parameter(0)\n  b = s32[] parameter(1)\n  ROOT r = s32[] add(a, b)\n}\n\nENTRY main {\n  x = s32[3] parameter(0)\n  was_z = s32[] parameter(1)\n  ROOT r = s32[1] reduce-window(x, was_z), window={size=1 pad=0_-2}, to_apply=add_s32\n}\n","sidecar":null},"instructions":6,"culprit":{"component":"xla","name":"algsimp","evidence":["algebraic_simplifier.cc:586] Check failed: computation->Accept(this) is OK (INTERNAL: RET_CHECK failure (external/xla/xla/hlo/ir/hlo_computation.cc:1766) ShapeUtil::Compatible(old_instruction->shape(), new_instruction->shape()) \"reduce-window\" (s32[1,1]{0,1}) vs \"add\" (s32[3,1]{0,1})) ","It stopped in algsimp."],"before":"HloModule unit_window_negative_pad, entry_computation_layout={(s32[3]{0}, s32[])->s32[1]{0}}\n\n%region_0.1 (r.3: s32[], r.4: s32[]) -> s32[] {\n  %r.3 = s32[] parameter(0), metadata={op_name=\"r.1\"}\n  %r.4 = s32[] parameter(1), metadata={op_name=\"r.1\"}\n  ROOT %r.5 = s32[] add(%r.3, %r.4), metadata={op_name=\"r\"}\n}\n\nENTRY %main.2 (x.1: s32[3], was_z.1: s32[]) -> s32[1] {\n  %x.1 = s32[3]{0} parameter(0), metadata={op_name=\"x\"}\n  %reshape = s32[3,1]{0,1} reshape(%x.1)\n  %was_z.1 = s32[] parameter(1), metadata={op_name=\"was_z\"}\n  %reduce-window = s32[1,1]{0,1} reduce-window(%reshape, %was_z.1), window={size=1x1 pad=0_-2x0_0}, to_apply=%region_0.1\n  ROOT %reshape.1 = s32[1]{0} reshape(%reduce-window)\n}\n\n","after":"","back_end":false,"needs":[],"broken_promise":""},"cause":{"site":"crash xla  algebraic_simplifier.cc:586 hlo_computation.cc:1766","essentials":["reduce-window"],"effect":[],"types":[],"last":"reduce-window"},"symptom":"algebraic_simplifier.cc:586] Check failed: computation->Accept(this) is OK (INTERNAL: RET_CHECK failure (external/xla/xla/hlo/ir/hlo_computation.cc:1766) ShapeUtil::Compatible(old_instruction->shape(), new_instruction->shape()) \"reduce-window\" (s32[1,1]{0,1}) vs \"add\" (s32[3,1]{0,1})) ","repeats":[3,3],"tests":22,"grid":null}]',NULL);
CREATE TABLE totals (
	id INTEGER NOT NULL, 
	stats TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "totals" VALUES(1,'[{"programs":32,"instructions":0,"checks":128,"own_seconds":0.0,"target_seconds":0.0,"triage_seconds":0.0,"verdicts":{},"elements":{},"ops":{},"settings":{}}]');
CREATE TABLE trials (
	finding_id INTEGER NOT NULL, 
	target TEXT NOT NULL, 
	version TEXT NOT NULL, 
	verdict TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	PRIMARY KEY (finding_id, target, version), 
	FOREIGN KEY(finding_id) REFERENCES findings (id)
);
INSERT INTO "trials" VALUES(1,'planted:d74185','22.1.0','wrong-result','2027-01-02 20:33:02.085733');
INSERT INTO "trials" VALUES(2,'llvm','22.1.0','wrong-result','2027-01-02 20:33:02.730042');
INSERT INTO "trials" VALUES(3,'xla','0.10.2','wrong-result','2027-01-02 20:33:04.257142');
INSERT INTO "trials" VALUES(4,'xla','0.10.2','crash','2027-01-02 20:33:07.358121');
CREATE UNIQUE INDEX ix_hits_finding_id ON hits (finding_id, number);
CREATE INDEX ix_findings_merged_into ON findings (merged_into);
CREATE INDEX ix_events_finding_id ON events (finding_id);
CREATE INDEX ix_events_kind ON events (kind);
CREATE INDEX ix_campaigns_running ON campaigns (running);
CREATE INDEX ix_jobs_state ON jobs (state);
CREATE INDEX ix_jobs_finding_id ON jobs (finding_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('campaigns',1);
INSERT INTO "sqlite_sequence" VALUES('jobs',10);
INSERT INTO "sqlite_sequence" VALUES('findings',4);
INSERT INTO "sqlite_sequence" VALUES('events',7);
INSERT INTO "sqlite_sequence" VALUES('hits',4);
COMMIT;
