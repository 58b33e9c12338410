package mdi

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir/weir/internal/jsonfile"
)

// maxBytes limits a document. It holds meshes of several hundred thousand elements.
const maxBytes = 256 << 20

// Read reads a set in up to 256 MiB of JSON or XML, and validates it. It takes "param" as well as the standard's "pamam". A name that it
// does not know, or one given twice, is an error: a mistyped "scale" must not pass as no conversion.
func Read(r io.Reader) (*ElementSet, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("mdi: %w", err)
	}
	var d document
	switch start := bytes.TrimSpace(data); {
	case len(data) > maxBytes:
		err = fmt.Errorf("the document is larger than the limit of %d bytes", maxBytes)
	case bytes.HasPrefix(start, []byte("<")):
		d, err = readXML(data)
	case bytes.HasPrefix(start, []byte("{")):
		d, err = readJSON(data)
	default:
		err = errors.New("the document is neither a JSON object nor XML")
	}
	if err != nil {
		return nil, fmt.Errorf("mdi: %w", err)
	}
	return d.set()
}

func readJSON(data []byte) (document, error) {
	// The root's name may be left out.
	var file struct {
		document
		Root *document `json:"MDIElementSet"`
	}
	if err := jsonfile.Decode(data, &file, strings.ToLower); err != nil || file.Root == nil {
		return file.document, err
	}
	if !reflect.ValueOf(file.document).IsZero() {
		return document{}, errors.New("there are fields beside " + rootName)
	}
	return *file.Root, nil
}

func readXML(data []byte) (d document, err error) {
	in := xml.NewDecoder(bytes.NewReader(data))
	in.CharsetReader = func(label string, r io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return r, nil // Its byte-order mark has had it decoded.
		}
		charset, err := htmlindex.Get(label)
		if err != nil {
			return nil, err
		}
		return charset.NewDecoder().Reader(r), nil
	}
	root := struct {
		Root document `xml:"MDIElementSet"`
	}{}
	strict := xml.NewTokenDecoder(&strictXML{in: in, open: []openElement{{name: "the document", kind: reflect.TypeOf(root)}}})
	for err = strict.Decode(&d); err == nil; {
		if _, err = strict.Token(); errors.Is(err, io.EOF) {
			return d, nil
		}
	}
	line, _ := in.InputPos()
	return d, fmt.Errorf("line %d: %w", line, err)
}

// strictXML refuses the elements and attributes that encoding/xml would pass over in silence.
type strictXML struct {
	in   *xml.Decoder
	open []openElement
}

type openElement struct {
	name string
	kind reflect.Type
	seen map[string]bool
	// blank is set while an optional number has no text, which encoding/xml would read as 0.
	blank bool
}

func (s *strictXML) Token() (xml.Token, error) {
	token, err := s.in.Token()
	switch t := token.(type) {
	case xml.StartElement:
		if err := s.enter(t); err != nil {
			return nil, err
		}
	case xml.EndElement:
		if closed := s.open[len(s.open)-1]; closed.blank {
			return nil, fmt.Errorf("%s is empty: give it a number, or leave it out", closed.name)
		}
		s.open = s.open[:len(s.open)-1]
	case xml.CharData:
		if len(bytes.TrimSpace(t)) > 0 {
			s.open[len(s.open)-1].blank = false
		}
		if bytes.ContainsRune(t, '\n') { // An editor has put the value on a line of its own.
			token = xml.CharData(bytes.TrimSpace(t))
		}
	}
	return token, err
}

func (s *strictXML) enter(element xml.StartElement) error {
	parent, name := &s.open[len(s.open)-1], element.Name.Local
	for _, a := range element.Attr {
		if a.Name.Space == "" && a.Name.Local != "xmlns" {
			return fmt.Errorf("<%s> has the attribute %s; write it as an element", name, a.Name.Local)
		}
	}
	kind := childType(parent.kind, name)
	blank := kind == reflect.TypeFor[*float64]()
	switch {
	case kind == nil:
		return fmt.Errorf("%s cannot have <%s>", parent.name, name)
	case kind.Kind() == reflect.Slice && kind.Name() == "":
		kind = kind.Elem()
	case parent.seen[name]:
		return fmt.Errorf("%s has <%s> twice", parent.name, name)
	case kind.Kind() == reflect.Pointer:
		kind = kind.Elem()
	}
	if parent.seen == nil {
		parent.seen = map[string]bool{}
	}
	parent.seen[name] = true
	s.open = append(s.open, openElement{name: "<" + name + ">", kind: kind, blank: blank})
	return nil
}

func childType(parent reflect.Type, name string) reflect.Type {
	if parent.Kind() == reflect.Struct {
		for field := range parent.Fields() {
			if tag, _, _ := strings.Cut(field.Tag.Get("xml"), ","); tag == name {
				return field.Type
			}
		}
	}
	return nil
}
