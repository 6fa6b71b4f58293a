package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/coco/coco/config"
	"github.com/coco/coco/internal/testenv"
	"github.com/coco/coco/sdk"
)

func prefix(value string) string { return "coco.lock.etcd.key-prefix: " + value + "\n" }

// onProfile is a document that sets the prefix under a condition.
func onProfile(condition, value string) string {
	return "---\nspring.config.activate.on-profile: " + condition + "\n" + prefix(value)
}

func TestTheManualsFileUsesMemoryOnlyLocally(t *testing.T) {
	t.Setenv("SPRING_PROFILES_ACTIVE", "local")
	if got, err := config.Load("testdata/profiles.yaml"); err != nil || got.StoreType != config.InMemory {
		t.Errorf("locally: got %+v and %v", got, err)
	}
	t.Setenv("SPRING_PROFILES_ACTIVE", "")
	t.Setenv("APP_ENV", "prod")
	if got, err := config.Load("testdata/profiles.yaml"); err != nil || got.StoreType != config.OnEtcd || got.Etcd.KeyPrefix != "/prod/billing/" {
		t.Errorf("in production: got %+v and %v", got, err)
	}
}

func TestAProfilesDocumentAppliesOnlyWhenItIsActive(t *testing.T) {
	base := prefix("base")
	for name, c := range map[string]struct{ active, file, want string }{
		"none is active":          {"", base + onProfile("local", "x"), "base"},
		"another is active":       {"prod", base + onProfile("local", "x"), "base"},
		"it is active":            {"eu, local", base + onProfile("local", "x"), "x"},
		"it comes first":          {"local", onProfile("local", "x") + "---\n" + base, "x"},
		"the later one wins":      {"b,a", base + onProfile("a", "x") + onProfile("b", "y"), "y"},
		"a list":                  {"b", base + onProfile("[a, b]", "x") + onProfile("c, d", "y"), "x"},
		"negation":                {"a", base + onProfile(`"!b"`, "x") + onProfile(`"!a"`, "y"), "x"},
		"nested":                  {"", base + "---\nspring: {config: {activate: {onProfile: a}}}\n" + prefix("x"), "base"},
		"the older key":           {"a", base + "---\nspring.profiles: a\n" + prefix("x") + "---\nspring: {profiles: b}\n" + prefix("y"), "x"},
		"an empty section":        {"", base + "spring:\n  profiles:\n", "base"},
		"the file chooses":        {"", base + "spring: {profiles: {active: '${UNSET:a}'}}\n" + onProfile("a", "x"), "x"},
		"the variable overrides":  {"b", base + "spring.profiles.active: a\n" + onProfile("a", "x"), "base"},
		"included":                {"b", base + "spring.profiles.include: [a]\n" + onProfile("a", "x"), "x"},
		"a group":                 {"b", base + "spring.profiles.group: {b: [c], c: 'a, b'}\n" + onProfile("a", "x"), "x"},
		"the default profile":     {"", base + onProfile("default", "x"), "x"},
		"another default":         {"", base + "spring.profiles.default: a\n" + onProfile("a", "x") + onProfile("default", "y"), "x"},
		"unset, and not applied":  {"", base + onProfile("a", "${UNSET}"), "base"},
		"a profile sets a key":    {"a", prefix("${app.env}") + "app.env: x\n---\nspring.profiles: a\napp.env: y\n", "y"},
		"an expression elsewhere": {"", base + "---\nspring.config.activate.on-profile: a & b\nserver.port: 1\n", "base"},
	} {
		t.Setenv("SPRING_PROFILES_ACTIVE", c.active)
		if got, err := load(t, c.file); err != nil || got.Etcd.KeyPrefix != c.want {
			t.Errorf("%s: got %q and %v, want %q", name, got.Etcd.KeyPrefix, err, c.want)
		}
	}
}

func TestAConditionThatIsNotEvaluatedIsRefused(t *testing.T) {
	for _, file := range []string{
		onProfile("a & b", "x"), onProfile("a | b", "x"), onProfile(`"!(a)"`, "x"), onProfile(`"!a, b"`, "x"), onProfile(`"a, !b"`, "x"),
		onProfile("!a", "x"), onProfile("", "x"), onProfile("{a: b}", "x"), onProfile("${P}", "x"),
		"---\nspring.config.activate.on-cloud-platform: kubernetes\n" + prefix("x"),
		"---\nspring.config.activate.on-profiles: a\n" + prefix("x"),
		"---\nspring.profiles: a & b\napp.env: y\n---\n" + prefix("${app.env:x}"),
	} {
		_, err := load(t, file)
		fails(t, err, sdk.ErrInvalidArgument, "application.yaml", "line 2", "spring.")
	}
}

func TestAnActiveProfilesOwnFileOverrides(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"application.yaml": prefix("base") + onProfile("prod", "document"), "application-prod.yml": prefix("file"),
		"config.yaml": prefix("base"), "config-prod.yaml": prefix("template"),
	} {
		testenv.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for _, c := range [][3]string{{"application.yaml", "prod", "file"}, {"application.yaml", "test", "base"}, {"config.yaml", "prod", "base"}} {
		t.Setenv("SPRING_PROFILES_ACTIVE", c[1])
		if got, err := config.Load(filepath.Join(dir, c[0])); err != nil || got.Etcd.KeyPrefix != c[2] {
			t.Errorf("%q: got %q and %v", c, got.Etcd.KeyPrefix, err)
		}
	}
}
