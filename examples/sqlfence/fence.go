// Package sqlfence shows how a hold's token guards a PostgreSQL database.
package sqlfence

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/coco/coco/sdk"
)

// Schema has a row for each lock, with the highest token that has written under it.
const Schema = `CREATE TABLE fences (name text PRIMARY KEY, token bigint NOT NULL)`

// Fenced runs work in a transaction, unless a later holder of the lock has already committed one.
func Fenced(ctx context.Context, db *sql.DB, name string, token int64, work func(*sql.Tx) error) error {
	if token <= 0 {
		// The token of a nil hold is 0, and writers that all send 0 would all be accepted.
		return fmt.Errorf("%w: %d is no hold's token", sdk.ErrInvalidArgument, token)
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// This also locks the row, so the next holder's transaction starts after this one has ended.
	err = tx.QueryRowContext(ctx, `
		INSERT INTO fences VALUES ($1, $2)
		ON CONFLICT (name) DO UPDATE SET token = $2 WHERE fences.token <= $2
		RETURNING token`, name, token).Scan(&token)
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("%w: a later holder of %q has written", sdk.ErrLost, name)
	}
	if err == nil {
		err = work(tx)
	}
	if err != nil {
		return err
	}
	return tx.Commit()
}
