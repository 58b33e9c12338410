// Package jsonfile reads JSON that a person has written, and says on which line it is wrong.
package jsonfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the most that a file may take.
const MaxBytes = 64 << 20

const maxDepth = 32

// Read is [Decode] for a file, which may have a byte-order mark. Its names are compared exactly.
func Read[T any](r io.Reader, target *T) error {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxBytes+1))
	switch {
	case err != nil:
		return err
	case len(data) > MaxBytes:
		return fmt.Errorf("the file is larger than the limit of %d bytes", MaxBytes)
	}
	return Decode(data, target, func(name string) string { return name })
}

// Decode decodes one document into target. Numbers keep their digits. It refuses what the standard library
// would pass over: bytes that are not UTF-8, text after the end, an unknown name, and two that fold to the same.
func Decode[T any](data []byte, target *T, fold func(name string) string) error {
	switch {
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return errors.New("the file is not UTF-8: save it as UTF-8")
	case len(bytes.TrimSpace(data)) == 0:
		return errors.New("the file is empty")
	}
	at := func(offset int64, err error) error {
		return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")), err)
	}
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return at(syntax.Offset, fmt.Errorf("this is not JSON: %w", err))
		}
		return err
	}
	decoder := newDecoder(data)
	if err := checkNames(decoder, fold, 0); err != nil {
		return at(decoder.InputOffset(), err)
	}
	err := newDecoder(data).Decode(target)
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name := cmp.Or(misfit.Field[strings.LastIndex(misfit.Field, ".")+1:], "the document")
		return at(misfit.Offset, fmt.Errorf("%q is a JSON %s, and must be %s", name, misfit.Value, spell(misfit.Type.Kind())))
	}
	return err
}

func spell(kind reflect.Kind) string {
	switch kind {
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false"
	case reflect.Int:
		return "a whole number"
	case reflect.Slice:
		return "a list in brackets"
	case reflect.Struct, reflect.Map:
		return "an object in braces"
	}
	return "a number"
}

func newDecoder(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	return decoder
}

func checkNames(decoder *json.Decoder, fold func(string) string, depth int) error {
	token, err := decoder.Token()
	opening, nests := token.(json.Delim)
	if err != nil || !nests {
		return err
	}
	if depth == maxDepth {
		return fmt.Errorf("the document is nested more than %d deep", maxDepth)
	}
	seen := map[string]bool{}
	for decoder.More() {
		if opening == '{' {
			name, err := decoder.Token()
			if err != nil {
				return err
			}
			key := fold(fmt.Sprint(name))
			if seen[key] {
				return fmt.Errorf("%q is given twice", name)
			}
			seen[key] = true
		}
		if err := checkNames(decoder, fold, depth+1); err != nil {
			return err
		}
	}
	_, err = decoder.Token()
	return err
}
