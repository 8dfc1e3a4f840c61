package conf

// Mode returns the mode of one of the document's proxies: its own, or else that of
// the defaults that it inherits.
func (d *Document) Mode(proxy *Section) string {
	byName, mode := map[string]string{}, "tcp"
	for _, s := range d.Sections {
		switch {
		case s == proxy:
			return s.mode(byName, mode)
		case s.Kind == "defaults":
			mode = s.mode(byName, "tcp")
			byName[s.Name] = mode
		}
	}
	return proxy.mode(byName, mode)
}

// mode takes the modes of named defaults, and the one that holds if the section says nothing.
func (s *Section) mode(defaults map[string]string, mode string) string {
	for line := range s.Lines() {
		switch words := Words(line); {
		case len(words) == 2 && words[0] == "mode":
			mode = words[1]
		case len(words) > 2 && OpensSection(line) && words[len(words)-2] == "from":
			mode = defaults[words[len(words)-1]]
		}
	}
	return mode
}
