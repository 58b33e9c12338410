package subscribe_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/subscribe"
)

func TestCompositeKeyWithAnExtension(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE lis_visit (patient_id VARCHAR(9), visit_no INT, sex CHAR(1), ward VARCHAR(9), note VARCHAR(9))",
			"CREATE TABLE lis_request (patient_id VARCHAR(9), visit_no INT, state VARCHAR(9), ward VARCHAR(9))",
			"CREATE TABLE lis_notice (ward VARCHAR(9) CHECK (ward <> 'BAD'), note VARCHAR(9))",
			"INSERT INTO lis_visit VALUES ('P1', 1, 'M', 'W1', 'local')",
			"INSERT INTO lis_request VALUES ('P1', 1, 'open', 'W1'), ('P1', 1, 'done', 'W1')")
		sexes, err := mapping.CodeTable{"M": {Code: "1"}, "F": {Code: "2"}}.Reverse()
		require.NoError(s, err)
		const open = " WHERE patient_id = :PATIENT AND visit_no = :VISIT_NO AND state = 'open' AND ':x' <> '' -- :y"
		s.configure(subscribe.Config{Code: "LIS01", Bindings: []subscribe.Binding{{
			Dataset: "VISIT", Table: "lis_visit", Key: []string{"patient_id", "visit_no"},
			Rules: []mapping.Rule{mapping.Column("patient_id", "PATIENT"), mapping.Column("visit_no", "VISIT_NO"),
				mapping.Code("sex", "SEX", sexes), mapping.Column("ward", "WARD")},
			Extensions: []subscribe.Extension{
				{When: "SELECT count(*) FROM lis_request" + open, SQL: "UPDATE lis_request SET ward = :WARD" + open},
				{Name: "notice", When: "SELECT count(*) FROM lis_request" + open, SQL: "INSERT INTO lis_notice VALUES (:WARD, :row.note)"},
			}}}})
		require.NoError(s, s.applier.Check(s.Context()))
		visit := dataset("VISIT", "ID* PATIENT VISIT_NO SEX WARD")
		gone := visit.upsert("V9|P9|1|unknown|_")
		gone.Op = weir.OpDelete
		s.send(visit.upsert("V1|P1|1|_|W2"), visit.upsert("V2|P1|2|1|W3"), gone, item.insert("1|1"))
		require.True(s, s.apply(s.last).Repeat)
		s.holds("SELECT * FROM lis_visit", "P1|1|M|W2|local", "P1|2|M|W3|NULL")
		s.holds("SELECT state, ward FROM lis_request", "open|W2", "done|W1")
		s.holds("SELECT * FROM lis_notice", "W2|local")

		two, three := s.page(visit.upsert("V1|P1|1|2|BAD"), visit.upsert("V2|P1|2|NULL|W4")), s.page()
		require.EqualValues(s, 2, gapOf(s, s.applier, three).Want)
		require.Contains(s, s.apply(two).Refusals[0].Reason, "extension notice")
		s.apply(three)
		s.holds("SELECT * FROM lis_visit", "P1|1|M|W2|local", "P1|2|NULL|W4|NULL")
		s.holds("SELECT state, ward FROM lis_request", "open|W2", "done|W1")

		s.exec("INSERT INTO lis_visit VALUES ('P1', 2, 'F', 'W9', 'twin')")
		refusals := s.sendRefused(3, visit.upsert("V2|P1|2|1|W5"), visit.upsert("V3|NULL|1|1|W5"), visit.upsert("V4|P4|1|7|W5"))
		require.Contains(s, refusals[0].Reason, "more than one row")
		require.Contains(s, refusals[1].Reason, "patient_id")
		require.Contains(s, refusals[2].Reason, "sex")
		statuses, err := s.applier.Status(s.Context())
		require.NoError(s, err)
		require.Equal(s, []int64{9, 1, 4}, []int64{statuses[0].Received, statuses[0].Unsubscribed, statuses[0].Rejects})
	})
}

func TestExtensionsInGo(t *testing.T) {
	s := newSite(t, onSQLite)
	s.exec(createItem, "CREATE TABLE calls (op TEXT, id INT)")
	note := func(op weir.Op) subscribe.Extension {
		return subscribe.Extension{On: []weir.Op{op}, Func: func(ctx context.Context, tx *drivers.Session, r weir.Record) error {
			if _, err := tx.ExecContext(ctx, "INSERT INTO calls VALUES (?, ?)", op.String(), r.Key().String()); err != nil {
				return err
			}
			switch r.Row.Get("v") {
			case weir.Int(7):
				return errors.New("not today")
			case weir.Int(8):
				panic("secret")
			case weir.Int(9):
				return &drivers.Error{Class: drivers.Transient, Message: "busy"}
			}
			return nil
		}}
	}
	s.bind(subscribe.Binding{Dataset: "item", Extensions: []subscribe.Extension{note(weir.OpInsert), note(weir.OpUpdate), note(weir.OpDelete),
		{When: "SELECT NULL", SQL: "nonsense"}, {When: "SELECT 1 WHERE 1 = 0", SQL: "nonsense"}, {When: "SELECT 0.0", SQL: "nonsense"}}})
	refusals := s.sendRefused(2, item.upsert("1|1"), item.insert("1|2"), item.upsert("2|7"), item.upsert("3|8"), item.delete("1"))
	require.Equal(t, "extension 1: not today", refusals[0].Reason)
	require.NotContains(t, refusals[1].Reason, "secret")
	s.holds("SELECT * FROM calls", "insert|1", "update|1", "delete|1")
	s.holds("SELECT * FROM item")
	_, err := s.applier.Apply(t.Context(), s.page(item.upsert("4|9")))
	require.ErrorContains(t, err, "busy")
	require.False(t, weir.IsFatal(err))
}

func TestRulesLookUpInTheTarget(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE ward (code VARCHAR(9), id INT)", "INSERT INTO ward VALUES ('W1', 11)",
			"CREATE TABLE bed (nr INT PRIMARY KEY, ward INT, kind VARCHAR(9), twice INT)")
		s.bind(subscribe.Binding{Dataset: "BED", Table: "bed", Rules: []mapping.Rule{mapping.Column("nr", "NR"), mapping.Constant("kind", "hub"),
			mapping.Lookup("ward", "WARD", mapping.BaseTable{Table: "ward", Match: "code", Result: "id"}), mapping.SQL("twice", "NR * 2")}})
		bed := dataset("BED", "NR* WARD")
		s.send(bed.insert("1|W1"), bed.insert("2|W9"))
		s.send(bed.move("1", "3|_"))
		s.send(dataset("BED", "NR* OTHER").upsert("2|x"))
		s.holds("SELECT * FROM bed", "3|11|hub|6", "2|NULL|hub|4")
	})
}

func TestSubsets(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE front (visit VARCHAR(9) PRIMARY KEY, v INT)",
			"CREATE TABLE diag (visit_ref VARCHAR(9), seq INT, code VARCHAR(9) CHECK (code <> 'bad'), note VARCHAR(9), PRIMARY KEY (visit_ref, seq), "+
				"FOREIGN KEY (visit_ref) REFERENCES front (visit))",
			"CREATE TABLE op (visit VARCHAR(9), code VARCHAR(9))")
		front, diag, op := dataset("front", "visit* v"), dataset("DIAG", "seq code"), dataset("op", "code")
		s.bind(subscribe.Binding{Dataset: "front", Subsets: []subscribe.Subset{{Name: "DIAG", Table: "diag"}, {Name: "op"}}})
		s.send(op.under(diag.under(front.insert("Z1|1"), "1|I21", "2|I10"), "a", "a"), diag.under(front.insert("Z2|2"), "1|J18"),
			diag.under(front.patch("Z9|_"), "1|orphan"))
		s.exec("UPDATE diag SET note = 'local'")
		s.send(diag.under(front.patch("Z1|_"), "1|I22", "3|E11"), diag.under(front.upsert("Z2|3")), op.under(front.patch("Z2|_"), "b"))
		s.holds("SELECT * FROM diag", "Z1|1|I22|local", "Z1|3|E11|NULL")
		s.holds("SELECT * FROM op", "Z1|a", "Z1|a", "Z2|b")

		s.sendRefused(1, diag.under(front.upsert("Z2|4"), "1|bad"), front.move("Z1", "Z3|_"))
		s.holds("SELECT * FROM front", "Z3|1", "Z2|3")
		s.holds("SELECT * FROM diag", "Z3|1|I22|local", "Z3|3|E11|NULL")
		s.send(front.delete("Z2"))
		s.holds("SELECT * FROM op", "Z3|a", "Z3|a")
		s.send(front.truncate())
		s.holds("SELECT visit FROM op UNION SELECT visit_ref FROM diag UNION SELECT visit FROM front")
	})
}

func TestSubsetsLinkedToANumberThatTheTargetGives(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE front (id "+s.pick("INTEGER", "INT AUTO_INCREMENT", "SERIAL")+" PRIMARY KEY, visit VARCHAR(9) UNIQUE)",
			"CREATE TABLE op (front_id INT, code VARCHAR(9), FOREIGN KEY (front_id) REFERENCES front (id))")
		front, op := dataset("front", "visit*"), dataset("op", "code")
		s.bind(subscribe.Binding{Dataset: "front", Subsets: []subscribe.Subset{{Name: "op"}}})
		s.send(op.under(front.upsert("Z1"), "a"), op.under(front.upsert("Z2"), "b"))
		s.send(op.under(front.upsert("Z2"), "c"), front.delete("Z1"), op.under(front.upsert("Z3"), "d"))
		s.holds("SELECT visit, code FROM op LEFT JOIN front ON id = front_id", "Z2|c", "Z3|d")
	})
}

func TestMasterThatRefersToItsSubset(t *testing.T) {
	s := newSite(t, onSQLite)
	s.exec("CREATE TABLE diag (nr INT PRIMARY KEY, id INT)", "CREATE TABLE front (id INT PRIMARY KEY, main INT REFERENCES diag)")
	front, diag := dataset("front", "id* main"), dataset("diag", "nr")
	s.send(diag.under(front.insert("1|10"), "10", "11"))
	s.send(diag.under(front.upsert("1|12"), "12"))
	s.holds("SELECT * FROM diag", "12|1")
	s.send(front.delete("1"))
	s.holds("SELECT * FROM diag")
}

func TestRecordFilledByColumnsInEitherOrder(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE person (id INT PRIMARY KEY, name VARCHAR(9) NOT NULL, marital INT)")
		owner, extra := dataset("person", "id* name"), dataset("person", "id* marital")
		s.sendRefused(1, owner.upsert("1|甲"), extra.upsert("2|21"))
		s.send(extra.upsert("1|10"), owner.upsert("2|乙"))
		s.holds("SELECT * FROM person", "1|甲|10", "2|乙|21")
		s.send(extra.patch("1|NULL"), owner.delete("2"), extra.patch("2|NULL"))
		s.holds("SELECT * FROM person", "1|甲|NULL")
	})
}

func TestSoftDeleteAndStorage(t *testing.T) {
	on(t, func(s *site) {
		s.configure(subscribe.Config{Code: "centre", CreateTables: true, Bindings: []subscribe.Binding{{Dataset: "item", OriginColumn: "src",
			SoftDelete: subscribe.SoftDelete{Column: "gone", Deleted: weir.Int(1), Live: weir.Int(0)}, Subsets: []subscribe.Subset{{Name: "tag"}}}}})
		tag := dataset("tag", "word")
		s.send(item.truncate(), tag.under(item.insert("1|1")), item.insert("2|2"), item.insert("3|3"), item.delete("2"), item.delete("9"))
		s.send(item.delete("1"), tag.under(item.upsert("1|5"), "x"), item.insert("4|4"))
		s.header = weir.Header{Publisher: "HIS02"}
		s.send(tag.under(item.insert("1|7"), "y"), item.truncate())
		s.holds("SELECT * FROM item", "HIS01|1|5|0", "HIS01|2|2|1", "HIS01|3|3|0", "HIS01|4|4|0", "HIS02|1|7|1")

		storage, err := s.applier.Storage(s.Context(), "item")
		require.NoError(s, err)
		require.Equal(s, []string{"id"}, storage.Key)
		require.Equal(s, "tag", storage.SubsetTables()["tag"].Name)
		read := func(q subscribe.StorageQuery) (rows []string) {
			records, err := storage.Read(s.Context(), q)
			require.NoError(s, err)
			for _, r := range records {
				rows = append(rows, fmt.Sprint(r.Origin, " ", r.Key(), len(r.Subsets[0].Rows)))
			}
			return rows
		}
		require.Equal(s, []string{"HIS01 1 1", "HIS01 3 0"}, read(subscribe.StorageQuery{Origin: "HIS01", Limit: 2}))
		require.Equal(s, []string{"HIS01 4 0"}, read(subscribe.StorageQuery{Origin: "HIS01", After: cells("3")}))
		require.Equal(s, []string{"HIS01 3 0"}, read(subscribe.StorageQuery{Keys: []weir.Key{{weir.Text("3")}, cells("2")}}))
		require.NoError(s, storage.Delete(s.Context(), "HIS01", cells("3")))
		require.Empty(s, read(subscribe.StorageQuery{Where: "v = 3"}))

		good := tag.under(item.upsert("1|05"), "x")
		good.Origin = "HIS01"
		converted, faults, err := storage.Convert(s.Context(), []weir.Record{good, item.upsert("2|x")})
		require.NoError(s, err)
		require.Equal(s, "{src: HIS01, id: 1, v: 5, gone: 0} [{word: x}]", fmt.Sprint(converted[0].Row, converted[0].Subsets[0].Rows))
		require.NoError(s, faults[0])
		require.ErrorContains(s, faults[1], "column v")
	})
}

func testStandard() *mapping.Standard {
	return &mapping.Standard{Publishers: map[string][]string{"HIS01": {"item"}, "HIS02": {"item", "fee"}}, Datasets: []*mapping.Dataset{
		{Code: "item", Version: "2.0", Key: []string{"id"}, Elements: []mapping.Element{{Code: "id", Kind: weir.KindInt}, {Code: "v", Kind: weir.KindDecimal, Length: 4, Scale: 2}}},
		{Code: "fee", Key: []string{"id"}}}}
}

func TestStandard(t *testing.T) {
	on(t, func(s *site) {
		s.configure(subscribe.Config{Standard: testStandard(), CreateTables: true})
		newer, older := dataset("item", "id* v extra").insert("1|12.50|x"), item.insert("2|1")
		newer.Version, older.Version = "2.1", "1.0"
		refusals := s.sendRefused(3, newer, older, dataset("fee", "id*").insert("1"), item.insert("3|100"))
		require.Contains(s, refusals[0].Reason, "version 1.0")
		require.Contains(s, refusals[1].Reason, "may not send dataset fee")
		require.Contains(s, refusals[2].Reason, "element v")
		require.Equal(s, []bool{false, false, true}, []bool{refusals[0].Kept, refusals[1].Kept, refusals[2].Kept})
		s.holds("SELECT * FROM item", "1|12.50")

		s.configure(subscribe.Config{})
		require.Equal(s, refusals, s.apply(s.last).Refusals)
		statuses, err := s.applier.Status(s.Context())
		require.NoError(s, err)
		require.Equal(s, []int64{2, 1}, []int64{statuses[0].Refused, statuses[0].IgnoredElements})
		require.Contains(s, s.sendRefused(1, dataset("WEIR_APPLIED", "page*").truncate())[0].Reason, "own tables")
	})
}

func TestMistakesAreListedTogether(t *testing.T) {
	_, err := subscribe.NewTableApplier(subscribe.Config{Standard: testStandard(), Bindings: []subscribe.Binding{
		{Dataset: "item", Rules: []mapping.Rule{mapping.Column("v", "vee")}, SoftDelete: subscribe.SoftDelete{Column: "gone"}},
		{Dataset: "item", Extensions: []subscribe.Extension{{}}}, {Dataset: "other"}}})
	for _, want := range []string{"Target", "Code", "reads vee", "SoftDelete", "bound twice", "SQL or Func", "no dataset other"} {
		require.ErrorContains(t, err, want)
	}
	s := newSite(t, onSQLite)
	s.exec(createItem)
	s.bind(subscribe.Binding{Dataset: "a"}, subscribe.Binding{Dataset: "b", Table: "item", OriginColumn: "src"},
		subscribe.Binding{Dataset: "c", Table: "item", Rules: []mapping.Rule{mapping.Column("w", "W")}})
	for _, want := range []string{"table a", "no column src", "no column w", "nothing fills key column id"} {
		require.ErrorContains(t, s.applier.Check(t.Context()), want)
	}
}

func TestASubsetsForeignKeyNeedNotReferToThePrimaryKey(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE front (id INT PRIMARY KEY, nr INT UNIQUE, code VARCHAR(9) UNIQUE)",
			"CREATE TABLE op (front_code VARCHAR(9), v INT, FOREIGN KEY (front_code) REFERENCES front (code))",
			"CREATE TABLE diag (visit INT, v INT, FOREIGN KEY (visit) REFERENCES front (nr))")
		front, op, diag := dataset("front", "id* nr code"), dataset("op", "v"), dataset("diag", "v")
		s.send(front.insert("2|1|B"), diag.under(op.under(front.insert("1|2|A"), "7"), "9"))
		s.holds("SELECT * FROM op", "A|7")
		s.holds("SELECT * FROM diag", "2|9")
	})
}

func TestAForeignKeyToPartOfTheMastersKeyIsNoLink(t *testing.T) {
	s := newSite(t, onMariaDB)
	s.exec("CREATE TABLE front (patient INT, visit INT, PRIMARY KEY (patient, visit))",
		"CREATE TABLE op (patient INT, visit INT, code VARCHAR(9), FOREIGN KEY (patient) REFERENCES front (patient))",
		"CREATE TABLE loose (id INT, KEY (id))", "CREATE TABLE note (loose_id INT, code VARCHAR(9), FOREIGN KEY (loose_id) REFERENCES loose (id))")
	front, op := dataset("front", "patient* visit*"), dataset("op", "code")
	s.send(op.under(front.insert("7|1"), "a"))
	s.send(op.under(front.upsert("7|2"), "b"))
	s.holds("SELECT * FROM op", "7|1|a", "7|2|b")
	s.send(dataset("note", "code").under(dataset("loose", "id*").upsert("3"), "c"))
	s.holds("SELECT * FROM note", "3|c") // the whole key, though no index keeps it unique
}

func TestATruncateFindsTheOriginThatItsRowsReferToEachOtherBy(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE tree (src VARCHAR(9), id INT, up INT, peer INT, UNIQUE (src, id), " +
			"FOREIGN KEY (src, up) REFERENCES tree (src, id), FOREIGN KEY (src, peer) REFERENCES tree (src, id))")
		tree := dataset("tree", "id* up peer")
		s.configure(subscribe.Config{Code: "centre", NoEcho: true, Bindings: []subscribe.Binding{{Dataset: "tree", OriginColumn: "src"}}})
		s.send(tree.insert("1|NULL|NULL"), tree.insert("2|1|1"))
		s.send(tree.truncate())
		s.holds("SELECT * FROM tree")
		s.holds("SELECT count(*) FROM weir_applied_marks", "6") // each row written, unlinked and deleted
	})
}
