package mapping_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/weir/weir"
	"github.com/weir/weir/mapping"
)

func Example() {
	employee := &mapping.Dataset{Code: "EMPLOYEE", Key: []string{"EMP_NO"}}
	sexCodes := mapping.CodeTable{"M": {Code: "1", Name: "男性"}, "F": {Code: "2", Name: "女性"}}

	staff := mapping.Table("r_employee").To(employee,
		mapping.Column("EMP_NO", "emp_no"),
		mapping.Code("SEX", "sex", sexCodes),
		mapping.CodeName("SEX_NAME", "sex", sexCodes))

	columns := weir.MustSchema([]string{"emp_no", "sex"}, "emp_no")
	outcomes, err := staff.Map(context.Background(), []weir.Change{
		{Table: "r_employee", Op: weir.OpInsert, After: columns.Row(weir.Text("0001"), weir.Text("M"))},
		{Table: "r_employee", Op: weir.OpInsert, After: columns.Row(weir.Text("0003"), weir.Text("X"))},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(outcomes[0].Record.Row)
	fmt.Println(outcomes[1].Reason)
	// Output:
	// {EMP_NO: 0001, SEX: 1, SEX_NAME: 男性}
	// element SEX (from sex): the code is not in the code table; element SEX_NAME (from sex): the code is not in the code table
}

func ExampleCheck() {
	employee := &mapping.Dataset{Code: "EMPLOYEE", Key: []string{"EMP_NO"}, Elements: []mapping.Element{
		{Code: "EMP_NO", Kind: weir.KindText, Length: 8},
		{Code: "NAME", Kind: weir.KindText, Length: 50, Required: true, Sensitive: true},
	}}
	fmt.Println(mapping.Check(mapping.Table("r_employee").To(employee, mapping.Column("EMPNO", "emp_no"))))
	// Output:
	// mapping: 3 mistakes:
	//   - r_employee to EMPLOYEE: there is no element EMPNO (did you mean EMP_NO?)
	//   - r_employee to EMPLOYEE: key element EMP_NO has no rule
	//   - r_employee to EMPLOYEE: required element NAME has no rule
}

func ExampleLookup() {
	departments := mapping.BaseTable{
		Table: "r_department", Match: "dept_id", Result: "dept_name",
		Where: "valid = 1 AND campus = tt.campus",
	}
	staff := mapping.Table("r_employee").To(&mapping.Dataset{Code: "EMPLOYEE", Key: []string{"EMP_NO"}},
		mapping.SameNames("EMP_NO"),
		mapping.Lookup("DEPT_NAME", "dept_id", departments))
	fmt.Print(mapping.Report(staff))
	// Output:
	// ## r_employee to EMPLOYEE
	//
	// - A truncate stops the publisher.
	//
	// | Element | Name | Type | Rule |
	// |---|---|---|---|
	// | EMP_NO |  | any, key | column EMP_NO |
	// | DEPT_NAME |  | any | dept_name of r_department where dept_id = dept_id and valid = 1 AND campus = tt.campus |
}

func ExampleCombine() {
	drug, lab := &mapping.Dataset{Code: "DRUG", Key: []string{"ID"}}, &mapping.Dataset{Code: "LAB", Key: []string{"ID"}}
	fee, person := &mapping.Dataset{Code: "FEE", Key: []string{"SOURCE", "ID"}}, &mapping.Dataset{Code: "PERSON", Key: []string{"ID"}}

	signed := mapping.Table("orders").Where("state = 'signed'")
	mapper := mapping.Combine(
		// One table to several datasets.
		signed.Where("kind = 'drug'").To(drug, mapping.SameNames("ID")),
		signed.Where("kind = 'lab'").To(lab, mapping.SameNames("ID")),
		// Several tables to one dataset, by rows.
		mapping.Table("op_fee").To(fee, mapping.Constant("SOURCE", "OP"), mapping.SameNames("ID", "AMOUNT")),
		mapping.Table("ip_fee").To(fee, mapping.Constant("SOURCE", "IP"), mapping.SameNames("ID", "AMOUNT")),
		// Several tables to one dataset, by columns.
		mapping.Table("patient").To(person, mapping.SameNames("ID", "NAME")),
		mapping.Table("patient_ext").AddTo(person, mapping.SameNames("ID", "MARITAL")))

	fmt.Println(mapping.Tables(mapper), mapping.Check(mapper))
	// Output: [orders op_fee ip_fee patient patient_ext] <nil>
}

func ExampleSource_Subset() {
	summary := &mapping.Dataset{Code: "SUMMARY", Key: []string{"VISIT_ID"}}

	summaries := mapping.Table("mr_front").To(summary,
		mapping.SameNames("VISIT_ID", "DISCHARGED_AT"),
		mapping.Table("mr_diag").On("visit_id", "visit_id").SortBy("seq").Subset("DIAGNOSIS",
			mapping.Column("CODE", "icd_code")))

	fmt.Println(mapping.Tables(summaries))
	// Output: [mr_diag mr_front]
}

func ExampleSource_Each() {
	allergy := weir.MustSchema([]string{"PATIENT_ID", "DRUG"}, "PATIENT_ID", "DRUG")
	allergies := mapping.Table("patient").Each(func(_ context.Context, change weir.Change) (records []weir.Record, _ error) {
		row := change.Row()
		for _, drug := range strings.Fields(row.Get("allergies").String()) {
			records = append(records, weir.Record{Dataset: "ALLERGY", Row: allergy.Row(row.Get("id"), weir.Text(drug))})
		}
		return records, nil
	}, "allergies")

	patient := weir.MustSchema([]string{"id", "allergies"}, "id")
	outcomes, _ := allergies.Map(context.Background(), []weir.Change{{Table: "patient", Op: weir.OpUpdate,
		Before: patient.Row(weir.Int(7), weir.Text("青霉素 磺胺")), After: patient.Row(weir.Int(7), weir.Text("青霉素"))}})
	for _, outcome := range outcomes {
		fmt.Println(outcome.Record.Op, outcome.Record.Row)
	}
	// Output:
	// delete {PATIENT_ID: 7, DRUG: 磺胺}
	// upsert {PATIENT_ID: 7, DRUG: 青霉素}
}

func ExampleReadCodeTable() {
	file := strings.NewReader("性别对照表\n本地代码,标准代码,标准名称\nM,1,男性\nF,2,女性\n")

	codes, err := mapping.ReadCodeTable(file, mapping.CodeFile{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(codes["F"])
	// Output: {2 女性}
}

func ExampleMasks() {
	patient := &mapping.Dataset{Code: "PATIENT", Key: []string{"ID_NO"},
		Elements: []mapping.Element{{Code: "ID_NO", Sensitive: true}, {Code: "NAME", Sensitive: true}, {Code: "PHONE"}}}
	schema, _ := patient.Schema()
	record := weir.Record{Row: schema.Row(weir.Text("999999198001010011"), weir.Text("患者甲"), weir.Text("13800001234"))}
	secret := []byte("read this from the host's own vault")

	masks := mapping.Masks{
		Default:  mapping.Drop,
		Key:      mapping.Hash(secret),
		Elements: map[string]mapping.Mask{"PHONE": mapping.MaskPhone},
	}
	masked := masks.Record(patient, record)

	fmt.Println(masked.Key()[0].Size(), masked.Row.Get("NAME").IsAbsent(), masked.Row.Get("PHONE"))
	// Output: 64 true 138****1234
}

func ExampleStandard_Update() {
	text, _ := os.ReadFile("testdata/standard.json")
	current, _ := mapping.ReadStandard(strings.NewReader(string(text)))
	revised, _ := mapping.ReadStandard(strings.NewReader(strings.ReplaceAll(string(text), `8, "required"`, `12, "required"`)))
	centre := httptest.NewServer(revised)
	defer centre.Close()
	ctx, client, address := context.Background(), centre.Client(), centre.URL
	var mapper mapping.Mapper = mapping.Table("mr_front").To(current.Dataset("SUMMARY"), mapping.SameNames())

	newer, err := mapping.Download(ctx, client, address)
	if err != nil {
		log.Fatal(err)
	}
	for _, difference := range current.Diff(newer).Of("OPERATION") {
		fmt.Println(difference)
	}
	next, err := current.Update(newer, "OPERATION")
	if err != nil {
		log.Fatal(err)
	}
	mapper, err = mapping.Rebind(mapper, next) // lists the bindings that break

	fmt.Println(len(next.Diff(newer)), "pending;", mapping.Tables(mapper), err)
	// Output:
	// SUMMARY/OPERATION.CODE: length 8 to 12
	// 2 pending; [mr_front] <nil>
}
