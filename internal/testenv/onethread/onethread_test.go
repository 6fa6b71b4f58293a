package onethread

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// With the race detector and two threads, this crashes nine times in ten.
func TestABubbleSurvivesTimersThatAreDueAtOnce(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		var goroutines sync.WaitGroup
		for range 4 {
			goroutines.Go(func() {
				for range 20_000 {
					<-time.After(0)
				}
			})
		}
		goroutines.Wait()
	})
}
