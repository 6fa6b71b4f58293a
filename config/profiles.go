package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// These are Spring's keys, because the files that have profiles were written for Spring.
const (
	activateKey  = "spring.config.activate"
	onProfileKey = activateKey + ".on-profile"
	// profilesKey is on-profile in files from before Spring Boot 2.4, and the section that chooses profiles.
	profilesKey = "spring.profiles"
)

// documents are in rising order of precedence.
type documents []*document

// readApplied returns the documents that apply: first the file's plain ones, then those of the
// active profiles, and then those of the active profiles' own files.
func readApplied(path string) (documents, error) {
	all, err := readDocuments(path)
	if err != nil {
		return nil, err
	}
	var plain, conditional documents
	for _, d := range all {
		if condition, err := d.condition(); condition.line == 0 && err == nil {
			plain = append(plain, d)
		} else {
			conditional = append(conditional, d)
		}
	}
	active, err := plain.activeProfiles()
	if err != nil {
		return nil, invalidError{err}
	}
	for _, file := range profileFiles(path, active) {
		more, err := readDocuments(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		conditional = append(conditional, more...)
	}
	applied := plain
	for _, d := range conditional {
		var applies bool
		if applies, d.undecided = d.appliesTo(active); applies || d.undecided != nil {
			d.overrides = true
			applied = append(applied, d)
		}
	}
	return applied, nil
}

// profileFiles lists the files such as application-prod.yaml that may lie beside application.yaml.
// A file of another name has none, as config-default.yaml beside config.yaml may be a mere template.
func profileFiles(path string, active []string) (files []string) {
	if name := filepath.Base(path); name != "application.yaml" && name != "application.yml" {
		return nil
	}
	for _, profile := range active {
		stem := filepath.Join(filepath.Dir(path), "application-"+profile)
		files = append(files, stem+".yaml", stem+".yml")
	}
	return files
}

// settings merges the documents' keys under coco.lock.
func (all documents) settings() (map[string]setting, error) {
	merged := map[string]setting{}
	for _, d := range all {
		for key, s := range d.settings {
			if d.undecided != nil {
				return nil, d.undecided
			}
			if earlier, found := merged[key]; found && !d.overrides {
				return nil, fmt.Errorf("%s: it is already set on line %d", s.origin, earlier.line)
			}
			merged[key] = s
		}
	}
	return merged, nil
}

// activeProfiles follows Spring: the included and the active profiles, or else the default ones,
// each with the members of its group.
func (all documents) activeProfiles() (active []string, err error) {
	var activate func(names []string)
	list := func(key string) []string {
		text, problem := all.expand("${"+profilesKey+"."+key+":}", false)
		if problem != nil && err == nil {
			err = fmt.Errorf("%s.%s: %w", profilesKey, key, problem)
		}
		return splitList(text)
	}
	activate = func(names []string) {
		for _, name := range names {
			if !profileName.MatchString(name) {
				err = cmp.Or(err, fmt.Errorf("%s: %q is not the name of a profile", profilesKey, name))
			} else if !slices.Contains(active, name) {
				active = append(active, name)
				activate(list("group." + name))
			}
		}
	}
	chosen := slices.Concat(list("include"), list("active"))
	if len(chosen) == 0 {
		chosen = list("default")
	}
	if len(chosen) == 0 {
		chosen = []string{"default"}
	}
	activate(chosen)
	return active, err
}

var profileName = regexp.MustCompile(`^[\pL\pN_.+@-]+$`)

// condition returns the profiles that the document is for. Its line is 0 if it names none.
func (d *document) condition() (setting, error) {
	entries, err := d.find(activateKey)
	if err != nil {
		return setting{}, err
	}
	for _, e := range entries {
		if e.name != fold(onProfileKey) {
			return setting{}, fmt.Errorf("%s: line %d: %s: on-profile is the only condition that is evaluated", d.path, e.line, activateKey)
		}
	}
	if len(entries) > 0 {
		condition, err := d.value(onProfileKey)
		if condition.line == 0 && err == nil {
			err = fmt.Errorf("%s: line %d: %s: it takes a value, and has keys", d.path, entries[0].line, onProfileKey)
		}
		return condition, err
	}
	condition, err := d.value(profilesKey)
	if condition.text == "" {
		return setting{}, err // It is the section that chooses profiles, with nothing in it.
	}
	return condition, nil
}

// appliesTo evaluates the document's condition: a list of profiles of which one must be active, or
// ! and one profile that must not be.
func (d *document) appliesTo(active []string) (bool, error) {
	condition, err := d.condition()
	if err != nil || condition.line == 0 {
		return err == nil, err
	}
	text, negated := strings.CutPrefix(strings.TrimSpace(condition.text), "!")
	names := strings.Split(text, ",")
	var matches bool
	for _, name := range names {
		if name = strings.TrimSpace(name); !profileName.MatchString(name) || negated && len(names) > 1 {
			return false, fmt.Errorf("%s: the profile expression %q is not evaluated: give a name, a list of names, or ! and one name",
				condition.origin, condition.text)
		}
		matches = matches || slices.Contains(active, name)
	}
	return matches != negated, nil
}
