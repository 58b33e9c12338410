package subscribe_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir/weir"
	"github.com/weir/weir/capture"
	"github.com/weir/weir/distribute"
	"github.com/weir/weir/drivers"
	"github.com/weir/weir/drivers/postgres"
	"github.com/weir/weir/mapping"
	"github.com/weir/weir/paging"
	"github.com/weir/weir/subscribe"
)

// sentOf returns the positions of the changes that are not taken for echoes.
func sentOf(s *site, changes ...weir.Change) (sent []int) {
	s.Helper()
	outcomes, err := s.applier.WithoutEcho(mapping.Copy()).Map(s.Context(), changes)
	require.NoError(s, err)
	require.Len(s, outcomes, len(changes))
	for i, outcome := range outcomes {
		if require.Equal(s, i, outcome.Index); outcome.Verdict == mapping.Mapped {
			sent = append(sent, i)
		}
	}
	return sent
}

func TestTheDeletesOfATruncateAreEchoes(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE item (id INT PRIMARY KEY, v INT)", "INSERT INTO item VALUES (1, 1), (2, 1)")
		s.configure(subscribe.Config{NoEcho: true})
		s.send(item.truncate(), item.insert("1|2"))
		deleted := func(row string) weir.Change {
			return weir.Change{Table: "item", Op: weir.OpDelete, Before: item.upsert(row).Row}
		}
		require.Equal(s, []int{3}, sentOf(s, deleted("1|1"), deleted("2|1"), weir.Change{Table: "item", Op: weir.OpInsert, After: item.upsert("1|2").Row}, deleted("3|1")))
	})
}

func TestAMarkExplainsOneLoggedChange(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE item (id INT PRIMARY KEY, v INT, FOREIGN KEY (v) REFERENCES item (id))")
		s.configure(subscribe.Config{NoEcho: true})
		at := func(position string, op weir.Op, row string) weir.Change {
			return weir.Change{Table: "item", Op: op, Before: item.upsert(row).Row, After: item.upsert(row).Row, Position: position}
		}
		s.send(item.insert("1|1"), item.insert("2|1"))
		for range 2 { // as after a crash
			require.Empty(s, sentOf(s, at("a", weir.OpInsert, "1|1"), at("a", weir.OpInsert, "2|1")))
		}
		require.Equal(s, []int{0}, sentOf(s, at("b", weir.OpInsert, "1|1")), "a local reload after a local truncate")

		s.send(item.truncate())
		require.Empty(s, sentOf(s, at("c", weir.OpUpdate, "2|NULL"), at("c", weir.OpDelete, "2|NULL")))
	})
}

func TestAnEchoThatOutrunsItsCommitIsFiltered(t *testing.T) {
	on(t, func(s *site) {
		s.db.SetMaxOpenConns(2)
		s.exec("CREATE TABLE item (id INT PRIMARY KEY, v INT)")
		sent := make(chan []int)
		logged := func(context.Context, *drivers.Session, weir.Record) error {
			go func() {
				sent <- sentOf(s, weir.Change{Table: "item", Op: weir.OpInsert, After: item.upsert("1|1").Row})
			}()
			time.Sleep(100 * time.Millisecond)
			return nil
		}
		s.configure(subscribe.Config{Code: "LIS01", NoEcho: true, Bindings: []subscribe.Binding{{Dataset: "item", Extensions: []subscribe.Extension{{Func: logged}}}}})
		s.send(item.insert("1|1"))
		require.Empty(s, <-sent)
	}, onMariaDB, onPostgres)
}

func TestEchoesAreFiltered(t *testing.T) {
	on(t, func(s *site) {
		s.exec("CREATE TABLE item (id INT PRIMARY KEY, v INT, note INT DEFAULT 7)")
		s.configure(subscribe.Config{NoEcho: true})
		table := dataset("", "id* v note")
		change := func(op weir.Op, row string) weir.Change {
			if op == weir.OpDelete {
				return weir.Change{Table: "his.item", Op: op, Before: table.upsert(row).Row}
			}
			return weir.Change{Table: "his.item", Op: op, After: table.upsert(row).Row}
		}
		s.send(item.insert("1|1"), item.insert("2|1"), item.insert("3|1"))
		s.sendRefused(1, item.upsert("1|2"), item.upsert("2|2"), item.delete("3"), item.insert("4|x"))
		s.configure(subscribe.Config{NoEcho: true})

		logged := []weir.Change{change(weir.OpInsert, "1|1|7"), change(weir.OpInsert, "3|1|7"), change(weir.OpUpdate, "1|2|_"),
			change(weir.OpDelete, "3|1|7"), change(weir.OpInsert, "4|0|7"),
			change(weir.OpUpdate, "1|1|7"), change(weir.OpUpdate, "1|2|7"), change(weir.OpInsert, "3|1|7"), change(weir.OpDelete, "3|1|7")}
		require.Empty(s, sentOf(s, logged[:4]...))
		require.Equal(s, []int{0, 1, 2, 3, 4}, sentOf(s, logged[4:]...))

		require.Empty(s, sentOf(s, change(weir.OpUpsert, "2|2|7"), change(weir.OpUpsert, "2|2|7")))
		require.Equal(s, []int{0, 1}, sentOf(s, change(weir.OpUpsert, "2|2|8"), change(weir.OpUpsert, "2|2|7")))
	})
}

func TestAPublisherSendsOnlyLocalChanges(t *testing.T) {
	sources := map[string]func(*site) (capture.Capturer, error){
		onSQLite: func(s *site) (capture.Capturer, error) {
			return paging.NewPoller(paging.Config{DB: s.db, Tables: []paging.Table{{Name: "item"}}, Schedule: paging.Every(20 * time.Millisecond), Logger: quiet})
		},
		onPostgres: func(s *site) (capture.Capturer, error) {
			return postgres.NewCapturer(postgres.Config{URL: s.url, DB: s.db, Name: "echo", Tables: []string{"item"}, Logger: quiet})
		},
	}
	on(t, func(s *site) {
		s.db.SetMaxOpenConns(4)
		s.exec("CREATE TABLE item (id INT PRIMARY KEY, v INT, at TIMESTAMP DEFAULT CURRENT_TIMESTAMP)")
		s.configure(subscribe.Config{NoEcho: true})
		source, err := sources[s.product](s)
		require.NoError(s, err)
		sent := make(chan string, 100)
		publisher, err := distribute.NewPublisher(distribute.Config{Code: "LIS01", Source: source, Mapper: s.applier.WithoutEcho(mapping.Copy()),
			Store: openStore(s), Logger: quiet, Sinks: map[string]distribute.Sink{"centre": distribute.SinkFunc(func(_ context.Context, page weir.Page) (weir.Receipt, error) {
				for _, r := range page.Records() {
					sent <- fmt.Sprint(r.Op, " ", r.Key(), " ", r.Row.Get("v"))
				}
				return weir.Receipt{}, nil
			})}})
		require.NoError(s, err)
		run(s, publisher.Run)
		<-publisher.Ready()
		expect := func(statement, want string) {
			s.exec(statement)
			select {
			case got := <-sent:
				require.Equal(s, want, got)
			case <-time.After(time.Minute):
				s.Fatalf("%s was not sent", want)
			}
		}
		s.send(item.insert("1|1"), item.insert("2|2"), item.insert("3|3"))
		expect("INSERT INTO item (id, v) VALUES (9, 9)", "upsert 9 9")
		s.send(item.upsert("1|10"), item.delete("2"), item.move("3", "4|_"))
		expect("UPDATE item SET v = 90 WHERE id = 9", "upsert 9 90")
		expect("UPDATE item SET v = 1 WHERE id = 1", "upsert 1 1")
		expect("UPDATE item SET v = 10 WHERE id = 1", "upsert 1 10")
	}, onSQLite, onPostgres)
}

func TestARepairsDeleteIsAnEchoWhereverTheStateIs(t *testing.T) {
	s := newSite(t, onSQLite)
	s.exec(createItem, "INSERT INTO item VALUES (1, 1)")
	s.configure(subscribe.Config{NoEcho: true, State: newSite(t, onSQLite).db})
	storage, err := s.applier.Storage(t.Context(), "item")
	require.NoError(t, err)
	require.NoError(t, storage.Delete(t.Context(), "", cells("1")))
	require.Empty(t, sentOf(s, weir.Change{Table: "item", Op: weir.OpDelete, Before: item.upsert("1|1").Row}))
}
