package etcdcluster

import (
	"bufio"
	"encoding/json"
	"log"
	"net/url"
	"os"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/coco/coco/internal/testenv/secureetcd"
)

// memberVariable holds a memberSpec as JSON.
const memberVariable = "COCO_TEST_ETCD_MEMBER"

type memberSpec struct {
	Name, Dir, Client, Peer, Cluster string
	Sync                             bool
}

// The lines that a member takes on its input.
const (
	cutPeers  = "cut"
	mendPeers = "mend"
)

// ServeIfMember returns at once unless [Start] ran this program. Then it is an etcd with default
// settings, but for cheap password checks, until its input closes.
func ServeIfMember() {
	var spec memberSpec
	if json.Unmarshal([]byte(os.Getenv(memberVariable)), &spec) != nil {
		return
	}
	cfg := embed.NewConfig()
	cfg.Name, cfg.Dir, cfg.InitialCluster = spec.Name, spec.Dir, spec.Cluster
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: spec.Client}}
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: spec.Peer}}
	cfg.AdvertiseClientUrls, cfg.AdvertisePeerUrls = cfg.ListenClientUrls, cfg.ListenPeerUrls
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	cfg.EnablePprof, cfg.UnsafeNoFsync = true, !spec.Sync
	cfg.BcryptCost = secureetcd.BcryptCost
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		log.Fatal(err)
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		for _, peer := range etcd.Server.Cluster().Members() {
			if input.Text() == cutPeers {
				etcd.Server.CutPeer(peer.ID)
			} else {
				etcd.Server.MendPeer(peer.ID)
			}
		}
	}
	os.Exit(0)
}
