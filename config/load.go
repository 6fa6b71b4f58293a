package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/coco/coco/sdk"
)

// maxFileSize is far above any application's configuration.
const maxFileSize = 16 << 20

// Load starts from [Default], reads the section coco.lock of the YAML file at path, and then lets
// variables override it: coco.lock.etcd.key-prefix is COCO_LOCK_ETCD_KEY_PREFIX. The rest of the
// file is ignored. An empty path reads only the variables.
//
// An unknown key or a bad value is [sdk.ErrInvalidArgument], and the error names the key and its line.
func Load(path string) (Config, error) {
	c := Default()
	l := loader{keys: c.keys(), lines: map[string]int{}}
	if path != "" {
		text, err := readFile(path)
		if err != nil {
			return Config{}, fmt.Errorf("config: %w", err)
		}
		if err := l.readYAML(text); err != nil {
			return Config{}, fmt.Errorf("config: %s: %w", path, invalidError{err})
		}
	}
	if err := l.readEnvironment(); err != nil {
		return Config{}, invalid(err)
	}
	return c, nil
}

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == sdk.ErrInvalidArgument }

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is larger than %d MiB", path, maxFileSize>>20)
	}
	return text, err
}

type loader struct {
	keys map[string]setter
	// lines says where each key has been set.
	lines map[string]int
}

// quotedAnchor is the one place where the parser quotes the file: a password that starts with *.
var quotedAnchor = regexp.MustCompile(`anchor '.*' referenced`)

var hints = strings.NewReplacer("cannot start any token", "cannot start any token, such as a tab in the indentation, an @ or a backtick")

func (l *loader) readYAML(text []byte) error {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errors.New(hints.Replace(quotedAnchor.ReplaceAllString(err.Error(), "anchor: quote a value that starts with *")))
		}
		if root := document.Content[0]; root.Kind == yaml.MappingNode {
			if err := l.readMapping("", root); err != nil {
				return err
			}
		} else if root.Tag != "!!null" {
			return fmt.Errorf("line %d: the file must have keys, such as coco", root.Line)
		}
	}
}

func (l *loader) readMapping(path string, mapping *yaml.Node) error {
	var values map[string]yaml.Node
	if err := mapping.Decode(&values); err != nil {
		return err
	}
	// A key that was merged in from elsewhere goes by the line of its value.
	lines := map[string]int{}
	for name, value := range values {
		lines[name] = value.Line
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		lines[pair[0].Value] = pair[0].Line
	}
	for _, name := range slices.SortedFunc(maps.Keys(values), func(a, b string) int { return lines[a] - lines[b] }) {
		if err := l.readValue(path+name, lines[name], new(values[name]), mapping.Style&yaml.FlowStyle != 0); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) readValue(key string, line int, value *yaml.Node, inline bool) (err error) {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	set, isSetting := l.keys[key]
	switch {
	case isSetting && l.lines[key] != 0:
		err = fmt.Errorf("it is already set on line %d", l.lines[key])
	case isSetting:
		l.lines[key] = line
		var text string
		if text, err = textOf(value); err == nil {
			err = set(text)
		}
	case len(l.under(key+".")) == 0:
		if name, beside := strings.CutPrefix(key, "coco."); beside && slices.Contains(l.under(section+"."), name) {
			err = errors.New("it belongs under " + section + ": indent it further")
			break
		}
		if !strings.HasPrefix(key, section+".") {
			return nil
		}
		parent := l.parentOf(key)
		err = fmt.Errorf("unknown key; the keys here are %s", strings.Join(l.under(parent+"."), ", "))
		if inline && value.Tag == "!!null" {
			key = parent // It may be the rest of a password that has a comma.
		}
	case value.Kind == yaml.MappingNode:
		return l.readMapping(key+".", value)
	case value.Tag != "!!null":
		err = errors.New("it must have keys under it")
	}
	if err != nil {
		return fmt.Errorf("line %d: %s: %w", line, shortWord(key), err)
	}
	return nil
}

// under lists the names that follow path.
func (l *loader) under(path string) (names []string) {
	for key := range l.keys {
		if rest, found := strings.CutPrefix(key, path); found {
			name, _, _ := strings.Cut(rest, ".")
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// parentOf is the nearest section that an unknown key lies in.
func (l *loader) parentOf(key string) string {
	for len(l.under(key+".")) == 0 {
		key = key[:strings.LastIndex(key, ".")]
	}
	return key
}

func textOf(value *yaml.Node) (string, error) {
	var list []string
	switch {
	case value.Kind == yaml.SequenceNode && value.Decode(&list) == nil:
		return strings.Join(list, ","), nil
	case value.Kind != yaml.ScalarNode:
		return "", errors.New("it takes a value, and has keys or a nested list")
	case !strings.HasPrefix(value.Tag, "!!"), value.Tag == "!!null" && value.Anchor != "":
		return "", errors.New("quote a value that starts with ! or &")
	case value.Tag == "!!null":
		return "", nil
	}
	return value.Value, nil
}

// serviceVariable matches what Kubernetes sets for a service whose name starts with coco-lock.
var serviceVariable = regexp.MustCompile(`^\w+_SERVICE_(HOST|PORT)|^\w+_PORT(_\d+_|=\w+://)`)

func variableOf(key string) string {
	return strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
}

// readEnvironment takes an empty variable for one that is not set.
func (l *loader) readEnvironment() error {
	variables := map[string]setter{}
	for key, set := range l.keys {
		variables[variableOf(key)] = set
	}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if value == "" || !strings.HasPrefix(name, variableOf(section+".")) || serviceVariable.MatchString(variable) {
			continue
		}
		set, known := variables[name]
		if !known {
			return fmt.Errorf("%s: unknown variable", name)
		}
		if err := set(value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
