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
)

// maxFileSize is far above any application's configuration.
const maxFileSize = 16 << 20

// document is one of the parts of a YAML file that lines of --- divide.
type document struct {
	path string
	root *yaml.Node
	// settings are its keys under coco.lock, by their full names.
	settings map[string]setting
	// overrides says that it belongs to a profile, and so may set a key that another has set.
	overrides bool
	// undecided says why we cannot tell whether it applies. That matters only if something is needed from it.
	undecided error
}

// quotedAnchor is the one place where the parser quotes the file: a password that starts with *.
var quotedAnchor = regexp.MustCompile(`anchor '.*' referenced`)

var hints = strings.NewReplacer("cannot start any token", "cannot start any token, such as a tab in the indentation, an @ or a backtick")

// readDocuments checks the keys of every document of a file, whether or not it applies.
func readDocuments(path string) (all documents, _ error) {
	text, err := readFile(path)
	if err != nil {
		return nil, err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		switch err = decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			err = errors.New(hints.Replace(quotedAnchor.ReplaceAllString(err.Error(), "anchor: quote a value that starts with *")))
		case node.Content[0].Kind == yaml.MappingNode:
			d := &document{path: path, root: node.Content[0], settings: map[string]setting{}}
			all, err = append(all, d), d.readMapping("", d.root)
		case node.Content[0].Tag != "!!null":
			err = fmt.Errorf("line %d: the file must have keys, such as coco", node.Content[0].Line)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, invalidError{err})
		}
	}
}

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

// entry is a key of a mapping with its value, which is never an alias.
type entry struct {
	name  string
	line  int
	value *yaml.Node
}

// entriesOf lists a mapping's keys in the order of their lines, with those that it merges in.
func entriesOf(mapping *yaml.Node) (entries []entry, _ error) {
	var values map[string]yaml.Node
	if err := mapping.Decode(&values); err != nil {
		return nil, err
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
		value := new(values[name])
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		entries = append(entries, entry{name, lines[name], value})
	}
	return entries, nil
}

func (d *document) readMapping(path string, mapping *yaml.Node) error {
	entries, err := entriesOf(mapping)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := d.readValue(path+e.name, e.line, e.value, mapping.Style&yaml.FlowStyle != 0); err != nil {
			return err
		}
	}
	return nil
}

func (d *document) readValue(written string, line int, value *yaml.Node, inline bool) (err error) {
	key, isSetting := keyNamed(written)
	switch {
	case isSetting && d.settings[key].line != 0:
		err = fmt.Errorf("it is already set on line %d", d.settings[key].line)
	case isSetting:
		s := setting{origin: fmt.Sprintf("%s: line %d: %s", d.path, line, written), line: line}
		s.text, err = textOf(value)
		d.settings[key] = s
	case len(namesUnder(written)) == 0:
		if name, beside := strings.CutPrefix(fold(written), "coco."); beside && isKeyOrSection(section+"."+name) {
			err = errors.New("it belongs under " + section + ": indent it further")
			break
		}
		if !strings.HasPrefix(fold(written), section+".") {
			return nil
		}
		parent := parentOf(written)
		err = fmt.Errorf("unknown key; the keys here are %s", strings.Join(namesUnder(parent), ", "))
		if inline && value.Tag == "!!null" {
			written = parent // It may be the rest of a password that has a comma.
		}
	case value.Kind == yaml.MappingNode:
		return d.readMapping(written+".", value)
	case value.Tag != "!!null":
		err = errors.New("it must have keys under it")
	}
	if err != nil {
		return fmt.Errorf("line %d: %s: %w", line, shortWord(written), err)
	}
	return nil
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

// find returns the value of any key of the document and the entries just below it, however the
// key is nested, dotted or spelled. The entries have their full names, folded.
func (d *document) find(key string) (found []entry, _ error) {
	key = fold(key) + "."
	var search func(path string, mapping *yaml.Node) error
	search = func(path string, mapping *yaml.Node) error {
		entries, err := entriesOf(mapping)
		for _, e := range entries {
			e.name = path + fold(e.name)
			if e.value.Kind == yaml.MappingNode && strings.HasPrefix(key, e.name+".") {
				err = errors.Join(err, search(e.name+".", e.value))
			} else if strings.HasPrefix(e.name+".", key) {
				found = append(found, e)
			}
		}
		return err
	}
	if err := search("", d.root); err != nil {
		return nil, fmt.Errorf("%s: %w", d.path, err)
	}
	return found, nil
}

// value returns the text of any key of the document. Its line is 0 if there is no such key.
func (d *document) value(key string) (setting, error) {
	found, err := d.find(key)
	i := slices.IndexFunc(found, func(e entry) bool { return e.name == fold(key) })
	if i < 0 {
		return setting{}, err
	}
	s := setting{origin: fmt.Sprintf("%s: line %d: %s", d.path, found[i].line, key), line: found[i].line}
	if s.text, err = textOf(found[i].value); err != nil {
		return setting{}, fmt.Errorf("%s: %w", s.origin, err)
	}
	return s, nil
}
