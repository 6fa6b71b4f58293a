package config_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/coco/coco/config"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/sdk"
)

const secret = "s3cret-word"

func fails(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	testenv.Fails(t, err, kind, words...)
	if strings.Contains(err.Error(), secret) {
		t.Fatalf("the error has a secret in it: %v", err)
	}
}

func load(t *testing.T, text string) (config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "application.yaml")
	testenv.Check(t, os.WriteFile(path, []byte(text), 0o600))
	return config.Load(path)
}

// lockSection puts the lines under coco.lock, starting on line 3.
func lockSection(lines ...string) string {
	return "coco:\n  lock:\n    " + strings.Join(lines, "\n    ") + "\n"
}

func TestTheExampleFileGivesTheDefaults(t *testing.T) {
	got, err := config.Load("testdata/application.yaml")
	testenv.Check(t, err)
	want := config.Default()
	want.Enabled, want.Etcd.KeyPrefix = true, "/billing/"
	want.Etcd.Addresses = []string{"etcd-0.etcd:2379", "etcd-1.etcd:2379", "etcd-2.etcd:2379"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestEachWayOfSavingLoadsTheSame(t *testing.T) {
	plain := "other: [1, {lease: 5}]\n" + lockSection("enabled: true", "lease: 1m", "etcd:", "  endpoints:", "  - a:1", "  - b:2")
	want := config.Default()
	want.Enabled, want.Lease, want.Etcd.Addresses = true, time.Minute, []string{"a:1", "b:2"}
	for name, text := range map[string]string{
		"plain":             plain,
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"a byte-order mark": "\ufeff" + plain,
		"UTF-16":            "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"wider indentation": strings.ReplaceAll(plain, "  ", "    "),
		"comments":          "# top\n" + strings.ReplaceAll(plain, "\n", "  # why\n\n"),
		"quoted":            lockSection(`enabled: "True"`, `"lease": '60s'`, `etcd: {endpoints: "a:1, b:2"}`),
		"documents":         "---\n---\nfirst: 1\n---\n" + plain + "...\n",
		"dotted keys":       "coco.lock.enabled: yes\ncoco:\n  lock.lease: 1m\n  lock:\n    etcd.endpoints: a:1,b:2\n    redis:\n",
		"anchors":           "base: &base {enabled: true, lease: 5s}\nlong: &long 1m\n" + lockSection("<<: *base", "lease: *long", "etcd: {endpoints: [a:1, b:2]}"),
		"other spellings": "Coco:\n  LOCK: {enabled: true, lease: PT1M, wait: 0, pollInterval: pt0.05s, watchdog_interval: P0DT10S,\n" +
			"    STORE_TYPE: ETCD, Etcd: {endPoints: [a:1, b:2]}}",
		"JSON": `{"coco": {"lock": {"enabled": true, "lease": "1m", "etcd": {"endpoints": ["a:1", "b:2"]}}}}`,
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v and %v", name, got, err)
		}
	}
}

func TestABadFileNamesTheKeyAndTheLine(t *testing.T) {
	for text, words := range map[string][]string{
		lockSection("enabled: true", "leese: 30s"):                        {"line 4", "coco.lock.leese", "unknown key", "lease"},
		lockSection("etcd:", "  tsl:", "    enabled: true"):               {"line 4", "coco.lock.etcd.tsl", "tls"},
		lockSection("enabled: true") + "  lease: 1m\n":                    {"line 4", "coco.lease", "belongs under coco.lock"},
		lockSection("redis: {password: abc," + secret + "}"):              {"line 3", "coco.lock.redis", "unknown key"},
		lockSection("lease: 30"):                                          {"line 3", "coco.lock.lease", "no unit"},
		lockSection("wait: 5"):                                            {"line 3", "coco.lock.wait", "no unit"},
		lockSection("cleanup-interval: 0"):                                {"line 3", "no unit"},
		lockSection("wait: PT"):                                           {"line 3", "such as 30s"},
		lockSection("poll-interval: 1s", "pollInterval: 2s"):              {"line 4", "already set on line 3"},
		lockSection("redis:", "  addresses: a:1"):                         {"line 4", "store-type"},
		lockSection("lease: P1M"):                                         {"line 3", "such as 30s"},
		lockSection("lease:"):                                             {"line 3", "such as 30s"},
		lockSection("lease: 1ms"):                                         {"line 3", "coco.lock.lease", "10ms"},
		lockSection("max-entries: 0"):                                     {"line 3", "1 or more"},
		lockSection("enabled: maybe"):                                     {"line 3", "true or false"},
		lockSection("store-type: zookeeper"):                              {"line 3", "zookeeper", "in-memory"},
		lockSection("lease: 1s", "lease: 2s"):                             {"line 4", "lease"},
		lockSection("lease: 1s") + "---\n" + lockSection("lease: 2s"):     {"line 7", "already set on line 3"},
		lockSection("lease: {s: 1}"):                                      {"line 3", "takes a value"},
		lockSection("etcd: []"):                                           {"line 3", "keys under it"},
		"coco:\n\tlock:\n":                                                {"line 2", "tab"},
		"just text":                                                       {"line 1", "must have keys"},
		lockSection("etcd: {password:" + secret + "}"):                    {"line 3", "unknown key"},
		lockSection("etcd:", "  password: *"+secret):                      {"quote a value"},
		lockSection("etcd:", "  password: !"+secret):                      {"line 4", "quote a value"},
		lockSection("etcd:", "  password: &"+secret):                      {"line 4", "quote a value"},
		lockSection("redis.addresses: redis://:" + secret + "@host:6379"): {"line 3", "host:port"},
	} {
		_, err := load(t, text)
		fails(t, err, sdk.ErrInvalidArgument, append(words, "application.yaml")...)
	}
	_, err := config.Load("missing.yaml")
	fails(t, err, fs.ErrNotExist, "missing.yaml")
	_, err = load(t, strings.Repeat("#", 17<<20))
	fails(t, err, err, "16 MiB")
}

func TestVariablesOverrideTheFile(t *testing.T) {
	for name, value := range map[string]string{
		"COCO_LOCK_LEASE": "5s", "COCO_LOCK_WAIT": "forever", "COCO_LOCK_REDIS_TLS_CA_FILE": "ca.pem", "COCO_LOCK_ETCD_ENDPOINTS": "a:1,b:2",
		"COCO_LOCK_POLLINTERVAL": "PT0.05S", "COCO_LOCK_ENABLED": "", "COCO_TOKEN": "7", "COCO_LOCK_ETCD_SERVICE_HOST": "10.0.0.1", "COCO_LOCK_ETCD_PORT_2379_TCP": "tcp://10.0.0.1:2379",
	} {
		t.Setenv(name, value)
	}
	got, err := load(t, lockSection("enabled: true", "lease: 1m", "max-entries: 1_000"))
	testenv.Check(t, err)
	want := config.Default()
	want.Enabled, want.Lease, want.Wait, want.MaxEntries = true, 5*time.Second, sdk.Forever, 1000
	want.Redis.TLS.CAFile, want.Etcd.Addresses = "ca.pem", []string{"a:1", "b:2"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	t.Setenv("COCO_LOCK_LEASE", "5")
	_, err = config.Load("")
	fails(t, err, sdk.ErrInvalidArgument, "COCO_LOCK_LEASE", "no unit")
	t.Setenv("COCO_LOCK_LEASE", "")
	for _, name := range []string{"COCO_LOCK_ETCD_PASWORD", "COCO_LOCK_REDIS_PORT"} {
		t.Setenv(name, secret)
		_, err = config.Load("")
		fails(t, err, sdk.ErrInvalidArgument, name, "unknown")
		t.Setenv(name, "")
	}
}

func TestRedisSettingsAloneNeedAStoreType(t *testing.T) {
	t.Setenv("COCO_LOCK_REDIS_ADDRESSES", "a:1")
	_, err := config.Load("")
	fails(t, err, sdk.ErrInvalidArgument, "COCO_LOCK_REDIS_ADDRESSES", "COCO_LOCK_STORE_TYPE")
	for line, want := range map[string]config.StoreType{
		"store-type: redis": config.OnRedis, "storeType: IN_MEMORY": config.InMemory, "store-type: etcd": config.OnEtcd, "etcd.endpoints: b:2": config.OnEtcd,
	} {
		if got, err := load(t, lockSection(line)); err != nil || got.StoreType != want {
			t.Errorf("%s: got %q and %v", line, got.StoreType, err)
		}
	}
	got, origins, err := config.Resolve("", config.OnRedis)
	if err != nil || got.StoreType != config.OnRedis || origins["coco.lock.redis.addresses"] != "COCO_LOCK_REDIS_ADDRESSES" {
		t.Errorf("got %q, %v and %v", got.StoreType, origins, err)
	}
}

func TestSecretsAreNeverPrinted(t *testing.T) {
	c, err := load(t, lockSection("etcd.password: "+secret, "redis.password: "+secret, "redis.sentinel-password: "+secret))
	testenv.Check(t, err)
	var shown strings.Builder
	fmt.Fprintf(&shown, "%v %+v %#v %q", c, &c, c, c.Etcd.Password)
	testenv.Check(t, json.NewEncoder(&shown).Encode(c))
	slog.New(slog.NewTextHandler(&shown, nil)).Info("", "config", c, "password", c.Redis.Password)
	if string(c.Etcd.Password) != secret || strings.Contains(shown.String(), secret) {
		t.Errorf("got %s", &shown)
	}
}
