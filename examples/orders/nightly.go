package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

var regions = []string{"america", "asia", "europe"}

// nightly is called on every pod by its own timer, with the pods to share the work among. The
// first runs the job, and the others wait, to take over if it dies.
func (s *service) nightly(r *http.Request) (string, error) {
	day, peers := r.PathValue("day"), r.URL.Query()["peer"]
	peers = append(peers, r.Host)
	ran, err := s.coco.Once(r.Context(), "nightly", day, func(ctx context.Context) error {
		closed, err := s.coco.Latch(ctx, "nightly:"+day, len(regions), time.Hour)
		if err != nil {
			return err
		}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		for i, region := range regions {
			go func() {
				if _, err := post(ctx, peers[i%len(peers)], "/nightly/"+url.PathEscape(day)+"/"+region, nil); err != nil {
					fail(err)
				}
			}()
		}
		if err := closed.Await(ctx); err != nil {
			return err
		}
		return s.putFenced(ctx, "/reports/"+day, "closed")
	})
	return fmt.Sprint("ran: ", ran), err
}

// closeRegion may be called twice, after a takeover. The region counts once.
func (s *service) closeRegion(r *http.Request) (string, error) {
	ctx, day, region := r.Context(), r.PathValue("day"), r.PathValue("region")
	closed, err := s.coco.JoinLatch(ctx, "nightly:"+day)
	if err != nil {
		return "", err
	}
	if _, err := s.etcd.Put(ctx, "/reports/"+day+"/"+region, "closed"); err != nil {
		return "", err
	}
	return "closed", closed.CountDownOnce(ctx, region)
}
