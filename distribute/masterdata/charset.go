package masterdata

import (
	"fmt"
	"mime"
	"net/url"
	"strings"

	"golang.org/x/text/encoding/simplifiedchinese"
)

type charset string

const (
	utf8Charset    charset = "UTF-8"
	gbkCharset     charset = "GBK"
	gb18030Charset charset = "GB18030"
)

func (c charset) known() bool { return c == utf8Charset || c == gbkCharset || c == gb18030Charset }

func (c charset) encode(text []byte) ([]byte, error) {
	if c == utf8Charset {
		return text, nil
	}
	encoded, err := simplifiedchinese.GB18030.NewEncoder().Bytes(text)
	if err != nil || c == gbkCharset && !withinGBK(encoded) {
		return nil, fmt.Errorf("the text has a character that %s lacks", c)
	}
	// The library gives most private-use characters, which stand for rare names, the codes of others.
	if c.decode(encoded) != string(text) {
		return nil, fmt.Errorf("the text has a private-use character, which cannot be written in %s", c)
	}
	return encoded, nil
}

// withinGBK reports whether GB18030 text uses only the codes of GBK. The library's own GBK also takes
// those that GB18030 added in two bytes, such as 䶮, which a receiver's GBK would not read.
func withinGBK(text []byte) bool {
	for i := 0; i < len(text)-1; i++ {
		if text[i] < 0x80 {
			continue
		}
		code := uint16(text[i])<<8 | uint16(text[i+1])
		if i++; text[i] < 0x40 || code >= 0xFE50 || code >= 0xA989 && code <= 0xA995 || code == 0xA2E3 || code == 0xA8BC || code == 0xA8BF {
			return false
		}
	}
	return true
}

// decode is for texts that are only read and shown, so what is not valid becomes U+FFFD.
func (c charset) decode(raw []byte) string {
	if c != utf8Charset {
		raw, _ = simplifiedchinese.GB18030.NewDecoder().Bytes(raw) // it replaces, and never fails
	}
	return strings.ToValidUTF8(string(raw), "\ufffd")
}

// ofReply returns the character set that a reply names, or else c.
func (c charset) ofReply(contentType string) charset {
	_, params, _ := mime.ParseMediaType(contentType)
	named := charset(strings.ToUpper(params["charset"]))
	if named == "GB2312" {
		return gbkCharset
	}
	if named.known() {
		return named
	}
	return c
}

func (c charset) escape(text string) (string, error) {
	encoded, err := c.encode([]byte(text))
	return url.QueryEscape(string(encoded)), err
}

func (c charset) pair(name, value string) (string, error) {
	name, err := c.escape(name)
	if err == nil {
		value, err = c.escape(value)
	}
	return name + "=" + value, err
}
