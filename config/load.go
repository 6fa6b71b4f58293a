package config

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/coco/coco/sdk"
)

// Load starts from [Default], reads the section coco.lock of the YAML file at path, and then lets
// variables override it: coco.lock.etcd.key-prefix is COCO_LOCK_ETCD_KEY_PREFIX. An empty path reads
// only the variables.
//
// A document of the file that names a profile, as in Spring, counts only if that profile is active.
// ${NAME} and ${NAME:default} in a value are expanded.
//
// An unknown key or a bad value is [sdk.ErrInvalidArgument], and the error names the key and its line.
func Load(path string) (Config, error) {
	c, _, err := Resolve(path, "")
	return c, err
}

// Origins says where each key that was given got its value: at a line of a file, or from a variable.
// Keys have their full names, such as coco.lock.etcd.key-prefix. One that has its default is absent.
type Origins map[string]string

// Resolve is [Load] for a tool that has settings of its own, such as flags, to reconcile with a
// service's. A storeType that is not empty overrides the key store-type.
func Resolve(path string, storeType StoreType) (Config, Origins, error) {
	var applied documents
	if path != "" {
		var err error
		if applied, err = readApplied(path); err != nil {
			return Config{}, nil, fmt.Errorf("config: %w", err)
		}
	}
	given, err := applied.settings()
	variables, errVariables := readEnvironment()
	if err := cmp.Or(err, errVariables); err != nil {
		return Config{}, nil, invalid(err)
	}
	maps.Copy(given, variables)
	if storeType != "" {
		given[storeTypeKey] = setting{text: string(storeType), origin: "the caller's store type"}
	}

	// Only the value that wins is read, so one that is overridden may name a variable that is not set.
	c, origins := Default(), Origins{}
	setters := c.keys()
	for _, key := range slices.Sorted(maps.Keys(given)) {
		s := given[key]
		if !s.literal {
			s.text, err = applied.expand(s.text, isSecret(key))
		}
		if err == nil {
			err = setters[key](s.text)
		}
		if err != nil {
			return Config{}, nil, invalid(fmt.Errorf("%s: %w", s.origin, err))
		}
		origins[key] = s.origin
	}
	if err := origins.checkStoreIsChosen(); err != nil {
		return Config{}, nil, invalid(err)
	}
	return c, origins, nil
}

// setting is a key's value as it was written.
type setting struct {
	text, origin string
	// line is 0 for a variable.
	line int
	// literal says that text has no placeholders, whatever it looks like.
	literal bool
}

// checkStoreIsChosen refuses settings that describe only Redis and would use the default, etcd.
func (o Origins) checkStoreIsChosen() error {
	firstUnder := func(store StoreType) string {
		for _, key := range slices.Sorted(maps.Keys(o)) {
			if strings.HasPrefix(key, section+"."+string(store)+".") {
				return o[key]
			}
		}
		return ""
	}
	if redis := firstUnder(OnRedis); redis != "" && firstUnder(OnEtcd) == "" && o[storeTypeKey] == "" {
		return fmt.Errorf("%s: only Redis has settings, but the default store is etcd: set store-type (%s) to redis, or to etcd if that is meant",
			redis, variableOf(storeTypeKey))
	}
	return nil
}

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == sdk.ErrInvalidArgument }

// serviceVariable matches what Kubernetes sets for a service whose name starts with coco-lock.
var serviceVariable = regexp.MustCompile(`^\w+_SERVICE_(HOST|PORT)|^\w+_PORT(_\d+_|=\w+://)`)

func variableOf(key string) string {
	return strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
}

// readEnvironment takes an empty variable for one that is not set.
func readEnvironment() (map[string]setting, error) {
	given := map[string]setting{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if value == "" || !strings.HasPrefix(name, variableOf(section+".")) || serviceVariable.MatchString(variable) {
			continue
		}
		i := slices.IndexFunc(keyNames, func(key string) bool { return fold(variableOf(key)) == fold(name) })
		if i < 0 {
			return nil, fmt.Errorf("%s: unknown variable", name)
		}
		key := keyNames[i]
		if earlier, found := given[key]; found {
			return nil, fmt.Errorf("%s: it is already set by %s", name, earlier.origin)
		}
		// A password in a variable comes from a vault, and may have any characters.
		given[key] = setting{text: value, origin: name, literal: isSecret(key)}
	}
	return given, nil
}
