package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/weir/weir/distribute"
	"github.com/weir/weir/distribute/masterdata"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/sqlite"
	"github.com/weir/weir/drivers/store"
	"github.com/weir/weir/paging"
)

// columns are those of jg_xxb, in the order that the receiver wants them.
var columns = []string{"DWBM", "DWMC", "DWJC", "DWLX", "DWXZ", "SFFRGS", "SFSSGS", "DH", "SYS_ID_", "SYS_ORIGINAL_",
	"SYS_STATE_", "SYS_CREATOR_", "SYS_CREATEDATE_", "SYS_MENDER_", "SYS_MODIFYDATE_", "SJDWBM"}

type app struct {
	poller      *paging.Poller
	distributor *masterdata.Distributor
	publisher   *distribute.Publisher
}

func newDistributor(o options, db *drivers.DB, st *store.Store) (*masterdata.Distributor, error) {
	return masterdata.NewDistributor(masterdata.Config{
		Store:  st,
		Models: []masterdata.Model{{Name: "jg_xxb", Title: "机构", Gate: masterdata.When("SYS_STATE_", "21")}},
		Tasks: []masterdata.Task{{
			Name: "sso", Title: "分发到单点系统", Model: "jg_xxb",
			Retries: o.retries, Wait: o.wait, Timeout: 10 * time.Second,
			Call: &masterdata.Call{
				Interface: masterdata.Interface{Title: "单点系统", URL: o.url},
				Body:      []masterdata.Field{masterdata.Records("JG_XXB", masterdata.Texts(columns...))},
				Reply:     masterdata.Reply{Parent: "data", Status: "status", Message: "msg", Result: "result", Success: []string{"success"}},
			},
			Log: &masterdata.Log{DB: db, Name: "jg_log", Create: true},
		}},
	})
}

func newApp(ctx context.Context, o options, db, state *drivers.DB) (*app, error) {
	table, err := db.Table(ctx, "jg_xxb")
	if err == nil {
		_, err = table.Pick(columns...)
	}
	if err != nil {
		return nil, err
	}
	st, err := store.Open(ctx, state)
	if err != nil {
		return nil, err
	}
	a := &app{}
	if a.distributor, err = newDistributor(o, db, st); err != nil {
		return nil, err
	}
	// No delete is sent, so a scan that finds many rows gone need not wait for an operator.
	a.poller, err = paging.NewPoller(paging.Config{DB: db, Schedule: paging.Every(250 * time.Millisecond),
		Tables: []paging.Table{{Name: "jg_xxb", Title: "机构信息表", Key: []string{"SYS_ID_"}, MaxDeleted: 1}}})
	if err != nil {
		return nil, err
	}
	a.publisher, err = distribute.NewPublisher(distribute.Config{Code: "MDM", Source: a.poller, Store: st, Sinks: a.distributor.Sinks()})
	if err != nil {
		return nil, err
	}
	return a, a.distributor.Check(ctx)
}

func run(ctx context.Context, o options) error {
	if _, err := os.Stat(o.db); err != nil { // or a mistyped name would make an empty file
		return fmt.Errorf("-db: %w", err)
	}
	db, err := sqlite.Open(o.db)
	if err != nil {
		return fmt.Errorf("-db: %w", err)
	}
	defer db.Close()
	state, err := sqlite.Open(filepath.Join(o.state, "weir.db"))
	if err != nil {
		return fmt.Errorf("-state: %w", err)
	}
	defer state.Close()
	a, err := newApp(ctx, o, db, state)
	if err != nil {
		return err
	}
	if o.monitor != "" {
		console, err := a.console(o.monitor)
		if err != nil {
			return err
		}
		url, stop, err := serve(o.monitor, console)
		if err != nil {
			return fmt.Errorf("-monitor: %w", err)
		}
		defer stop()
		fmt.Fprintln(os.Stderr, "console:", url)
	}

	stopped := make(chan error, 1)
	go func() { stopped <- a.publisher.Run(ctx) }()
	select {
	case <-a.publisher.Ready():
		fmt.Println("ready")
		return <-stopped
	case err := <-stopped:
		return err
	}
}

// serve listens on loopback unless the address names a host.
func serve(address string, handler http.Handler) (url string, stop func(), err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return "", nil, err
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			fmt.Fprintln(os.Stderr, "masterdata:", err)
		}
	}()
	return "http://" + listener.Addr().String() + "/", func() { _ = server.Close() }, nil
}
