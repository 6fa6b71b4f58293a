package sqlfence

import (
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/internal/testenv/process"
	"github.com/coco/coco/memstore"
	"github.com/coco/coco/sdk"
	"github.com/coco/coco/sdk/store"
)

const nobody = 65534

func startPostgres(t *testing.T) *sql.DB {
	programs := filepath.Dir(testenv.Program(t, "initdb", "postgresql"))
	dir, err := os.MkdirTemp("", "coco-postgres-") //nolint:usetesting // Another user must be able to reach it.
	testenv.Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(programs, name), append(args, "-D", dir)...)
		// PostgreSQL refuses to run as root.
		if os.Getuid() == 0 {
			testenv.Check(t, os.Chown(dir, nobody, nobody))
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		cmd.Dir = dir
		return cmd
	}
	if out, err := command("initdb", "--no-sync", "--no-locale", "-A", "trust", "-U", "test").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	port := testenv.Port(t)
	server, err := process.Start(command("postgres", "-F", "-h", "127.0.0.1", "-p", fmt.Sprint(port.Number), "-k", ""))
	testenv.Check(t, err)
	t.Cleanup(func() { server.Signal(syscall.SIGQUIT); _ = server.Wait() })
	db, err := sql.Open("pgx", "postgres://test@"+port.Address+"/postgres")
	testenv.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	testenv.Eventually(t, "PostgreSQL", func() bool { return db.Ping() == nil })
	return db
}

func TestAHolderThatWasNotToldLosesNobodysUpdate(t *testing.T) {
	db, ctx, quiet := startPostgres(t), t.Context(), slog.New(slog.DiscardHandler)
	_, err := db.Exec(Schema + `; CREATE TABLE stock AS SELECT 0 AS items`)
	testenv.Check(t, err)
	mem := memstore.New(memstore.WithLogger(quiet))
	coco, err := sdk.New(mem, sdk.WithLogger(quiet))
	testenv.Check(t, err)
	defer coco.Close()
	stale, err := coco.Lock("stock").Acquire(ctx)
	testenv.Check(t, err)
	defer stale.Release()
	add := func(token int64, meanwhile func()) error {
		return Fenced(ctx, db, "stock", token, func(tx *sql.Tx) error {
			var items int
			errRead := tx.QueryRow(`SELECT items FROM stock`).Scan(&items)
			meanwhile()
			_, errWrite := tx.Exec(`UPDATE stock SET items = $1`, items+1)
			return errors.Join(errRead, errWrite)
		})
	}
	itemsAre := func(want int) {
		t.Helper()
		var items int
		if testenv.Check(t, db.QueryRow(`SELECT items FROM stock`).Scan(&items)); items != want {
			t.Fatalf("got %d items, want %d", items, want)
		}
	}

	if err := add(0, func() {}); !errors.Is(err, sdk.ErrInvalidArgument) {
		t.Errorf("a transaction with no token gave %v", err)
	}

	// It freezes between its read and its write, and the next holder enters.
	next := make(chan error, 1)
	testenv.Check(t, add(stale.Token(), func() {
		mem.TakeAway(store.KindLock, "stock")
		fresh, err := coco.Lock("stock").Acquire(ctx)
		testenv.Check(t, err)
		go func() { next <- errors.Join(add(fresh.Token(), func() {}), fresh.Release()) }()
		testenv.Eventually(t, "the next holder's transaction to block", func() bool {
			return db.QueryRow(`SELECT pid FROM pg_locks WHERE NOT granted`).Scan(new(int)) == nil
		})
	}))
	testenv.Check(t, <-next)
	itemsAre(2)

	if err := add(stale.Token(), func() {}); !errors.Is(err, sdk.ErrLost) {
		t.Errorf("the old holder's next transaction gave %v", err)
	}
	itemsAre(2)

	// A new store gives low tokens again, so the fences must start afresh too.
	_, err = db.Exec(`TRUNCATE fences`)
	testenv.Check(t, err)
	testenv.Check(t, add(stale.Token(), func() {}))
	itemsAre(3)
}
