package haproxy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A chooser finds the most that works of the wanted definitions. It deals with the
// certificates, and leaves the template and the services to a selector.
type chooser struct {
	check func(definitions) error
	write func(pems map[string]string) (certificates, error)
	last  selection // what is being served
	down  bool      // HAProxy is not running
}

func (c chooser) choose(wanted definitions) (selection, error) {
	chosen, err := c.chooseFromLast(wanted)
	if c.down && chosen.template == "" && len(c.last.certs.pems) > 0 && errors.Is(errors.Join(chosen.problems...), errPortTaken) {
		c.last.certs = certificates{} // their port may have been taken since, so all count as new
		return c.chooseFromLast(wanted)
	}
	return chosen, err
}

func (c chooser) chooseFromLast(wanted definitions) (selection, error) {
	chosen, err := c.selectWith(wanted.certs, wanted)
	if err != nil || len(chosen.problems) == 0 || maps.Equal(wanted.certs.pems, c.last.certs.pems) {
		return chosen, err
	}
	certs, err := c.usableCerts(wanted)
	if err != nil || len(certs.problems) == 0 {
		return chosen, err
	}
	chosen, err = c.selectWith(certs, wanted)
	chosen.problems = append(chosen.problems, certs.problems...)
	return chosen, err
}

func (c chooser) selectWith(certs certificates, wanted definitions) (selection, error) {
	chosen, err := selector{func(template string, services []service) error {
		return c.check(definitions{template, services, certs})
	}, c.last}.decide(wanted.template, wanted.services)
	chosen.certs = certs
	return chosen, err
}

// usableCerts undoes those changes to the certificates that break the config of the
// services being served, and gives a problem for each. A new one may bring in a port
// that is taken, and the template may name one that has been deleted.
func (c chooser) usableCerts(wanted definitions) (certificates, error) {
	served, _ := partition(wanted.services, c.last.services)
	if len(served) == 0 {
		served = wanted.services
	}
	for _, template := range slices.Compact([]string{wanted.template, c.last.template}) {
		if err := c.check(definitions{template, served, wanted.certs}); !isRefusal(err) {
			return certificates{}, err // the certificates are not at fault
		}
	}
	before, after := c.last.certs.pems, wanted.certs.pems
	for _, template := range slices.Compact([]string{c.last.template, wanted.template}) {
		check := func(changes []string) error {
			certs, err := c.write(withChanges(before, after, changes))
			if err != nil {
				return err
			}
			return c.check(definitions{template, served, certs})
		}
		if err := check(nil); isRefusal(err) {
			continue
		} else if err != nil {
			return certificates{}, err
		}
		var problems []error
		good, err := bisect(nil, changedNames(before, after), check, func(name string, cause error) error {
			_, kept := before[name]
			problems = append(problems, certProblem(name, kept, cause))
			return nil
		})
		if err != nil {
			return certificates{}, err
		}
		certs, err := c.write(withChanges(before, after, good))
		certs.problems = problems
		return certs, err
	}
	return certificates{}, nil
}

func certProblem(name string, kept bool, cause error) error {
	if kept {
		return fmt.Errorf("keeping the last good certificate %s: %w", name, cause)
	}
	return fmt.Errorf("left out certificate %s: %w", name, cause)
}

// changedNames lists the certificates that were added, renewed or deleted.
func changedNames(before, after map[string]string) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return before[name] == after[name] })
}

// withChanges returns before, with the named certificates as they are in after.
func withChanges(before, after map[string]string, names []string) map[string]string {
	pems := map[string]string{}
	maps.Copy(pems, before)
	for _, name := range names {
		if pem, ok := after[name]; ok {
			pems[name] = pem
		} else {
			delete(pems, name)
		}
	}
	return pems
}
