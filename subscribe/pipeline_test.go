package subscribe_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARefusalAmongSeveralTablesCostsItsOwnRowAlone(t *testing.T) {
	on(t, func(s *site) {
		first, last := dataset("first_item", "id* v"), dataset("last_item", "id* v")
		s.exec(createItem, "CREATE TABLE first_item (id INT PRIMARY KEY, v INT)", "CREATE TABLE last_item (id INT PRIMARY KEY, v INT)",
			"INSERT INTO last_item VALUES (1, 0), (2, 0)")
		s.send(first.insert("1|1"), item.insert("1|1"), last.insert("1|1")) // the last is not as new as its source says
		s.holds("SELECT * FROM last_item ORDER BY id", "1|1", "2|0")

		s.sendRefused(1, first.upsert("1|2"), item.upsert("1|-2"), item.insert("2|2"), last.delete("2"), last.patch("1|2"))
		s.holds("SELECT * FROM first_item", "1|2")
		s.holds("SELECT * FROM item ORDER BY id", "1|1", "2|2")
		s.holds("SELECT * FROM last_item", "1|2")
		require.Equal(s, "item", s.rejects(1)[0].Record.Dataset)
	})
}
