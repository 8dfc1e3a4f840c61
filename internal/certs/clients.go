package certs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// This file knows the folders that two ACME clients write. HAProxy cannot load
// those, so it is always given the copies.
//
//	certbot   live/README, live/NAME/{fullchain,privkey,cert,chain}.pem, live/NAME/README
//	lego      certificates/NAME.{crt,key,issuer.crt,json,pem,pfx}

const (
	certbotChain = "fullchain.pem"
	certbotKey   = "privkey.pem"
	legoFolder   = "certificates"
	legoIssuer   = ".issuer.crt"
)

// companions returns the files in which a client keeps a certificate's key and its
// issuer. Either can be empty.
func companions(path string) (key, issuer string) {
	if filepath.Base(path) == certbotChain {
		return filepath.Join(filepath.Dir(path), certbotKey), ""
	}
	if stem, ok := strings.CutSuffix(path, ".crt"); ok && isLegos(stem) {
		return stem + keySuffix, stem + legoIssuer
	}
	return "", ""
}

// isLegos takes a path without its extension. A pair alone is not enough: HAProxy reads
// that itself under ssl-load-extra-del-ext, with more files than we know.
func isLegos(stem string) bool { return isListed(stem+".json") || isListed(stem+legoIssuer) }

// isCertbots reports whether a folder is one of those in live. One link may be
// missing, as it is while certbot replaces it.
func isCertbots(folder string) bool {
	names := slices.DeleteFunc([]string{certbotChain, certbotKey, "chain.pem"}, func(name string) bool { return !isListed(filepath.Join(folder, name)) })
	return len(names) >= 2
}

// isListed is true for a link that leads nowhere too.
func isListed(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// withClientsFiles takes the files that HAProxy would load from a folder. It drops those that
// a client keeps beside its certificates, and adds the certificates in its subfolders.
func withClientsFiles(folder string, files []suffix) []suffix {
	nested, certbots := nestedFiles(folder), isCertbots(folder)
	files = slices.DeleteFunc(slices.Clone(files), func(s suffix) bool {
		switch s {
		case "/README":
			return certbots || len(nested) > 0 || filepath.Base(folder) == "live"
		case "/cert.pem", "/chain.pem", "/" + certbotKey:
			return certbots
		}
		return isBesideLegos(s.after(folder))
	})
	return append(files, nested...)
}

// isBesideLegos reports whether a file is one that lego writes along with NAME.crt.
func isBesideLegos(path string) bool {
	return slices.ContainsFunc([]string{legoIssuer, ".json", ".pem", ".pfx"}, func(extension string) bool {
		stem, ok := strings.CutSuffix(path, extension)
		return ok && isLegos(stem) && (isListed(stem+".crt") || extension != ".pem" && isListed(stem+keySuffix))
	})
}

// nestedFiles returns the certificates below certbot's live folder, or below lego's root.
func nestedFiles(folder string) (files []suffix) {
	entries, _ := os.ReadDir(folder) // list has reported the error
	for _, e := range entries {
		sub := suffix("/" + e.Name())
		switch path := sub.after(folder); {
		case e.Type().IsRegular() || strings.HasPrefix(e.Name(), "."):
		case isCertbots(path) && isListed(filepath.Join(path, certbotChain)):
			files = append(files, sub+"/"+certbotChain)
		case e.Name() == legoFolder:
			inside, _ := list(path)
			for _, s := range inside {
				if key, _ := companions(s.after(path)); key != "" {
					files = append(files, sub+s)
				}
			}
		}
	}
	return files
}

// flatSeparator stands for a slash in the name of a copy, since HAProxy reads no subfolders.
const flatSeparator = "__"

func (s suffix) nested() bool { return strings.Count(string(s), "/") > 1 }

// flat returns the suffix of the file's copy.
func (s suffix) flat() suffix {
	if !s.nested() {
		return s
	}
	return "/" + suffix(strings.Replace(string(s[1:]), "/", flatSeparator, 1))
}

// unflat undoes flat.
func (s suffix) unflat() suffix {
	if folder, ok := strings.CutSuffix(string(s), flatSeparator+certbotChain); ok {
		return suffix(folder + "/" + certbotChain)
	}
	if name, ok := strings.CutPrefix(string(s), "/"+legoFolder+flatSeparator); ok {
		return suffix("/" + legoFolder + "/" + name)
	}
	return s
}
