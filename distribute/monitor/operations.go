package monitor

import "context"

type access uint8

const (
	anyone  access = iota
	probing        // for operators, though it changes nothing
	acting         // for operators, with a reason
)

type operation struct {
	access access
	run    func(*call, context.Context) (any, error)
	// takes lists the fields of a request that it reads, beside why and reveal. Any other is
	// refused, since a filter that is passed over would select everything.
	takes string
	// unhurried operations read whole tables, and end only with their request.
	unhurried bool
}

func operations() map[string]operation {
	const (
		ofList    = " limit next"
		ofRecord  = "task model key id"
		ofRejects = "publisher applier ids stage dataset key reason since until"
		ofTable   = "publisher table"
	)
	return map[string]operation{
		"overview":   {run: (*call).overview},
		"trace":      {run: (*call).trace, takes: "key dataset"},
		"pages":      {run: (*call).pages, takes: "publisher" + ofList},
		"rejects":    {run: (*call).rejects, takes: ofRejects + ofList},
		"stored":     {run: (*call).stored, takes: "applier dataset key origin limit"},
		"deliveries": {run: (*call).deliveries, takes: "task model key state since until" + ofList},
		"detail":     {run: (*call).detail, takes: ofRecord},
		"attempts":   {run: (*call).attempts, takes: ofRecord + ofList},
		"report":     {run: (*call).report, takes: "reconciler"},
		"audit":      {run: (*call).auditTrail, takes: ofList},

		"preview":  {access: probing, run: (*call).preview, takes: ofTable + " limit"},
		"run-to":   {access: probing, run: (*call).runTo, takes: ofRecord + " step"},
		"stop-run": {access: probing, run: (*call).stopRun, takes: "id"},

		"pause":               {access: acting, run: onPublisher((*call).pause), takes: "publisher dataset"},
		"resume":              {access: acting, run: onPublisher((*call).resume), takes: "publisher dataset"},
		"refresh":             {access: acting, run: onPublisher((*call).refresh), takes: ofTable},
		"retry":               {access: acting, run: onPublisher((*call).retry), takes: "publisher sink"},
		"resync":              {access: acting, run: onPublisher((*call).resync), takes: "publisher sink"},
		"pause-table":         {access: acting, run: onTable((*call).pauseTable), takes: ofTable},
		"resume-table":        {access: acting, run: onTable((*call).resumeTable), takes: ofTable},
		"poll":                {access: acting, run: onTable((*call).poll), takes: ofTable},
		"sweep":               {access: acting, run: onTable((*call).sweep), takes: ofTable},
		"confirm-deletes":     {access: acting, run: onTable((*call).confirmDeletes), takes: ofTable + " rows"},
		"set-cursor":          {access: acting, run: onTable((*call).setCursor), takes: ofTable + " cursor"},
		"set-next-run":        {access: acting, run: onTable((*call).setNextRun), takes: ofTable + " at"},
		"set-title":           {access: acting, run: onTable((*call).setTitle), takes: ofTable + " title"},
		"replay":              {access: acting, run: (*call).replay, takes: ofRejects + " all", unhurried: true},
		"discard":             {access: acting, run: (*call).discard, takes: ofRejects + " all", unhurried: true},
		"redistribute":        {access: acting, run: (*call).redistribute, takes: ofRecord},
		"redistribute-failed": {access: acting, run: (*call).redistributeFailed, takes: "task", unhurried: true},
		"run":                 {access: acting, run: (*call).runNow, takes: ofRecord},
		"continue-run":        {access: acting, run: (*call).continueRun, takes: "id"},
		"compare":             {access: acting, run: (*call).compare, takes: "reconciler", unhurried: true},
		"repair":              {access: acting, run: (*call).repair, takes: "reconciler deleteExtras", unhurried: true},
	}
}
