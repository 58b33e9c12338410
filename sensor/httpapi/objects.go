package httpapi

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"

	"github.com/weir/weir/sensor/internal/fault"
	"github.com/weir/weir/sensor/internal/limit"
	"github.com/weir/weir/sensor/internal/wire"
	"github.com/weir/weir/sensor/objects"
)

func typeReply(t objects.Type, err error) (reply, error)     { return members{"objectType": t}, err }
func objectReply(o objects.Object, err error) (reply, error) { return members{"object": o}, err }

func (h *Handler) createType(r *http.Request) (reply, error) {
	var t objects.Type
	if err := decode(r, &t); err != nil {
		return nil, err
	}
	return typeReply(h.cfg.Objects.CreateType(r.Context(), t))
}

func (h *Handler) listTypes(r *http.Request) (reply, error) {
	types, err := h.cfg.Objects.Types(r.Context())
	return members{"objectTypes": types}, err
}

func (h *Handler) getType(r *http.Request) (reply, error) {
	return typeReply(h.cfg.Objects.Type(r.Context(), r.PathValue("type")))
}

func (h *Handler) changeType(r *http.Request) (reply, error) {
	var changes map[string]json.RawMessage
	if err := decode(r, &changes); err != nil {
		return nil, err
	}
	return typeReply(h.cfg.Objects.UpdateType(r.Context(), r.PathValue("type"), func(t *objects.Type) error { return overlay(t, changes) }))
}

func (h *Handler) removeType(r *http.Request) (reply, error) {
	return members(nil), h.cfg.Objects.DeleteType(r.Context(), r.PathValue("type"))
}

func (h *Handler) createObject(r *http.Request) (reply, error) {
	var o objects.Object
	if mediaType(r) != "multipart/form-data" {
		if err := decode(r, &o); err != nil {
			return nil, err
		}
		return objectReply(h.cfg.Objects.Create(r.Context(), o, nil))
	}
	file, name, kind, err := filePart(r, func(field string, content io.Reader) error {
		data, err := io.ReadAll(content)
		if err != nil || field != "object" {
			return fault.Join(err)
		}
		return wire.Decode("object", data, &o)
	})
	if err != nil {
		return nil, err
	}
	if o.Name = cmp.Or(o.Name, name); o.Type == "" {
		return nil, fault.Invalid("the field object, with the object's type, must come before the field file")
	}
	return objectReply(h.cfg.Objects.Create(r.Context(), o, &objects.Content{Reader: file, Name: name, MediaType: kind}))
}

func objectQuery(r *http.Request) (objects.Query, pageInfo, error) {
	p := paramsOf(r, "type", "filter", "search", "page", "size")
	page := p.page(limit.DefaultPageSize)
	q := objects.Query{Type: p.Get("type"), Filter: p.filter(), Search: p.Get("search"), Page: page.PageNum, PageSize: page.PageSize}
	return q, page, p.err()
}

func (h *Handler) findObjects(r *http.Request) (reply, error) {
	q, page, err := objectQuery(r)
	if err != nil {
		return nil, err
	}
	found, total, err := h.cfg.Objects.Find(r.Context(), q)
	return members{"objects": found, "pageInfo": page.holding(len(found), total)}, err
}

func (h *Handler) exportObjects(r *http.Request) (reply, error) {
	q, _, err := objectQuery(r)
	return download{"objects.zip", "application/zip", func(w io.Writer) error { return h.cfg.Objects.Export(r.Context(), w, q) }}, err
}

func (h *Handler) getObject(r *http.Request) (reply, error) {
	return objectReply(h.cfg.Objects.Get(r.Context(), r.PathValue("id")))
}

func (h *Handler) changeObject(r *http.Request) (reply, error) {
	var changes map[string]json.RawMessage
	if err := decode(r, &changes); err != nil {
		return nil, err
	}
	return objectReply(h.cfg.Objects.Update(r.Context(), r.PathValue("id"), func(o *objects.Object) error {
		version := o.Version
		if err := overlay(o, changes); err != nil {
			return err
		}
		if o.Version != version {
			return fault.Conflict("version: the object is at version %d; read it again", version)
		}
		return nil
	}))
}

func (h *Handler) removeObject(r *http.Request) (reply, error) {
	return members(nil), h.cfg.Objects.Delete(r.Context(), r.PathValue("id"))
}

func (h *Handler) setContent(r *http.Request) (reply, error) {
	p := paramsOf(r, "name")
	content, err := objects.Content{Reader: r.Body, Name: p.Get("name"), MediaType: r.Header.Get("Content-Type")}, p.err()
	switch {
	case err != nil:
	case mediaType(r) == "multipart/form-data":
		content.Reader, content.Name, content.MediaType, err = filePart(r, func(string, io.Reader) error { return nil })
	case mediaType(r) == "application/x-www-form-urlencoded":
		content.MediaType = "" // curl's default, which says nothing of the file
	}
	if err != nil {
		return nil, err
	}
	return objectReply(h.cfg.Objects.SetContent(r.Context(), r.PathValue("id"), content))
}

type storedFile struct {
	objects.Object
	content io.ReadSeeker
}

func (h *Handler) getContent(r *http.Request) (reply, error) {
	o, content, err := h.cfg.Objects.Content(r.Context(), r.PathValue("id"))
	return storedFile{o, content}, err
}

func (f storedFile) send(w http.ResponseWriter, r *http.Request, _ int) error {
	attach(w.Header(), cmp.Or(f.File.Name, f.Name, f.ID), f.File.MediaType)
	w.Header().Set("ETag", `"`+f.File.SHA256+`"`)
	http.ServeContent(w, r, "", f.Updated, f.content)
	return nil
}
