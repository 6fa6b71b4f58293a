package main

import (
	"bytes"
	"cmp"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"os"
	"unicode/utf8"

	uv "github.com/charmbracelet/ultraviolet"
	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/gomono"
	"golang.org/x/image/font/gofont/gomonobold"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

// Sizes in pixels.
const (
	fontSize, baseline    = 25, 26
	cellWidth, cellHeight = 15, 34
	margin                = 20
)

type theme struct{ ink, paper color.Color }

var (
	dark  = theme{color.Gray{0xdd}, color.RGBA{0x15, 0x17, 0x1c, 0xff}}
	light = theme{color.Gray{0x22}, color.White}
)

func loadFace(ttf []byte) (font.Face, error) {
	parsed, err := opentype.Parse(ttf)
	if err != nil {
		return nil, err
	}
	return opentype.NewFace(parsed, &opentype.FaceOptions{Size: fontSize, DPI: 72})
}

func save(path string, cells [][]uv.Cell, colours theme) error {
	regular, err := loadFace(gomono.TTF)
	if err != nil {
		return err
	}
	bold, err := loadFace(gomonobold.TTF)
	if err != nil {
		return err
	}
	img := image.NewRGBA(image.Rect(0, 0, len(cells[0])*cellWidth+2*margin, len(cells)*cellHeight+2*margin))
	fill(img, img.Bounds(), colours.paper)
	for y, row := range cells {
		for x, cell := range row {
			face := regular
			if cell.Style.Attrs&uv.AttrBold != 0 {
				face = bold
			}
			paint(img, image.Pt(margin+x*cellWidth, margin+y*cellHeight), &cell, face, colours)
		}
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, img); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}

func paint(img *image.RGBA, at image.Point, cell *uv.Cell, face font.Face, colours theme) {
	ink, paper := cmp.Or(cell.Style.Fg, colours.ink), cmp.Or(cell.Style.Bg, colours.paper)
	if cell.Style.Attrs&uv.AttrReverse != 0 {
		ink, paper = paper, ink
	}
	box := image.Rect(0, 0, cellWidth, cellHeight).Add(at)
	fill(img, box, paper)
	// Like most terminals, this draws the blocks itself: the font lacks some.
	if r, _ := utf8.DecodeRuneInString(cell.Content); '▁' <= r && r <= '█' {
		box.Min.Y = box.Max.Y - cellHeight*int(r-'▁'+1)/8
		fill(img, box, ink)
		return
	}
	pen := font.Drawer{Dst: img, Src: image.NewUniform(ink), Face: face, Dot: fixed.P(at.X, at.Y+baseline)}
	pen.DrawString(cell.Content)
}

func fill(img *image.RGBA, box image.Rectangle, c color.Color) {
	draw.Draw(img, box, image.NewUniform(c), image.Point{}, draw.Src)
}
