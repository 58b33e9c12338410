package weir

import (
	"encoding/hex"
	"log/slog"
	"math"
	"strconv"
)

// A Value is one cell. The zero Value is absent.
//
// Values are immutable, and == reports whether two have the same kind and content.
type Value struct {
	text string
	bits uint64
	kind Kind
}

// Null returns SQL NULL.
func Null() Value { return Value{kind: KindNull} }

// Bool returns a Value for b.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int returns a Value for n.
func Int(n int64) Value { return Value{kind: KindInt, bits: uint64(n)} }

// Uint returns a Value for n.
func Uint(n uint64) Value { return Value{kind: KindUint, bits: n} }

// Float returns a Value for f.
func Float(f float64) Value {
	if math.IsNaN(f) {
		f = math.NaN() // one bit pattern, so that == holds
	}
	return Value{kind: KindFloat, bits: math.Float64bits(f)}
}

// Text returns a Value for s. A record whose text is not UTF-8 is rejected.
func Text(s string) Value { return Value{kind: KindText, text: s} }

// Bytes returns a Value for a copy of b.
func Bytes(b []byte) Value { return Value{kind: KindBytes, text: string(b)} }

// Unreadable returns a Value for a cell that could not be decoded, such as bytes outside the
// column's character set. It converts to nothing and enters no page, so a record that uses
// it is rejected, with the raw bytes kept.
func Unreadable(raw []byte) Value { return Value{kind: KindUnreadable, text: string(raw)} }

// Kind returns the value's kind.
func (v Value) Kind() Kind { return v.kind }

// IsAbsent reports whether the value was not sent.
func (v Value) IsAbsent() bool { return v.kind == KindAbsent }

// IsNull reports whether the value is SQL NULL.
func (v Value) IsNull() bool { return v.kind == KindNull }

// Bool returns the content of a [KindBool]. It panics on any other kind; see [Value.Convert].
func (v Value) Bool() bool { return v.must(KindBool) == 1 }

// Int returns the content of a [KindInt]. It panics on any other kind; see [Value.Convert].
func (v Value) Int() int64 { return int64(v.must(KindInt)) }

// Uint returns the content of a [KindUint]. It panics on any other kind; see [Value.Convert].
func (v Value) Uint() uint64 { return v.must(KindUint) }

// Float returns the content of a [KindFloat]. It panics on any other kind; see [Value.Convert].
func (v Value) Float() float64 { return math.Float64frombits(v.must(KindFloat)) }

func (v Value) must(kind Kind) uint64 {
	if v.kind != kind {
		panic("weir: the value is " + v.kind.String() + ", not " + kind.String() + "; see Value.Convert")
	}
	return v.bits
}

// Bytes returns a copy of the content of a [KindBytes] or a [KindUnreadable],
// and the text of any other kind.
func (v Value) Bytes() []byte {
	if v.isBinary() {
		return []byte(v.text)
	}
	return v.Append(nil)
}

// Size returns about how many bytes the content takes.
func (v Value) Size() int {
	if v.isScalar() {
		return 8
	}
	return len(v.text)
}

func (v Value) isBinary() bool { return v.kind == KindBytes || v.kind == KindUnreadable }
func (v Value) isScalar() bool { return v.kind >= KindBool && v.kind <= KindFloat }

// String returns the value as text, in the form listed with its [Kind].
// Null and absent give the empty string.
func (v Value) String() string {
	if !v.isScalar() && !v.isBinary() {
		return v.text
	}
	var buffer [32]byte
	return string(v.Append(buffer[:0]))
}

// Append appends [Value.String] to dst.
func (v Value) Append(dst []byte) []byte {
	switch v.kind {
	case KindBool:
		return strconv.AppendBool(dst, v.bits == 1)
	case KindInt:
		return strconv.AppendInt(dst, int64(v.bits), 10)
	case KindUint:
		return strconv.AppendUint(dst, v.bits, 10)
	case KindFloat:
		return appendFloat(dst, math.Float64frombits(v.bits))
	case KindBytes, KindUnreadable:
		return hex.AppendEncode(dst, []byte(v.text))
	default:
		return append(dst, v.text...)
	}
}

func appendFloat(dst []byte, f float64) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, 64)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, 64)
	}
}

// GoString shows the kind and the content, for test failures.
func (v Value) GoString() string {
	if v.kind <= KindNull {
		return v.kind.String()
	}
	return v.kind.String() + "(" + strconv.Quote(v.String()) + ")"
}

// LogValue logs only the kind, because the content may be patient data.
func (v Value) LogValue() slog.Value { return slog.StringValue(v.kind.String()) }
