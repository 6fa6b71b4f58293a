package store_test

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/coco/coco/sdk/store"
)

// Processes of different releases share a schedule during a deploy, so the golden file stays as it is.
func TestAScheduleIsWrittenAndReadInFormatVersion1(t *testing.T) {
	golden, err := os.ReadFile("testdata/schedule-v1.golden")
	if err != nil {
		t.Fatal(err)
	}
	night := func(day int) time.Time { return time.Date(2027, 1, day, 3, 0, 0, 0, time.UTC) }
	success := store.ScheduleRun{
		Due: night(1), Attempts: 1, Outcome: store.RunSucceeded, Owner: "pod-a", Token: 7000, Started: night(1).Add(1), Took: time.Second,
	}
	want := store.Schedule{
		Name: "nightly", Version: 9, After: night(3), Next: night(4), LastSuccess: success,
		Current: store.ScheduleRun{Due: night(3), Attempts: 2, Outcome: store.RunFailed, Owner: "pod-b", Error: "disk \"é\"\nfull"},
		Runs:    []store.ScheduleRun{{Due: night(2), Outcome: store.RunMissed}, success},
	}
	if got, err := want.Encode(); err != nil || !bytes.Equal(got, bytes.TrimSpace(golden)) {
		t.Errorf("wrote %s (%v)", got, err)
	}
	if got, err := (store.ScheduleRecord{Name: "nightly", Version: 9, Data: golden}).Decode(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v (%v)", got, err)
	}
}

func TestAnUnreadableScheduleIsAStray(t *testing.T) {
	for _, data := range []string{"", "junk", "null", "{}", `{"v":1}`, `{"v":1,"after":7}`, `{"v":2,"after":"2027-01-01T00:00:00Z"}`} {
		_, err := store.ScheduleRecord{Key: "key", Version: 1, Data: []byte(data)}.Decode()
		if stray, is := errors.AsType[*store.StrayError](err); !is || stray.Key != "key" {
			t.Errorf("%q: got %v", data, err)
		}
	}
}
