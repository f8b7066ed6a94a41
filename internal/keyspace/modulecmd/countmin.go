package modulecmd

import (
	"math"

	"github.com/rdbtool/rdbtool/internal/codec/module"
)

const (
	errDepth Unsure = "the depth of its sketch depends on how the server's C library rounds"
	errMerge Unsure = "its sketches differ in size, or a counter overflows"
)

func (c *Call) createSketch(width, depth uint64) error {
	_, err := create(c, func() (*module.CountMin, error) { return module.NewCountMin(width, depth, c.allocate) })
	return err
}

func sketchByDimensions(c *Call) error {
	a := c.arguments()
	width, depth := a.uint(1, math.MaxInt64), a.uint(1, math.MaxInt64)
	if err := a.end(); err != nil {
		return err
	}
	return c.createSketch(width, depth)
}

func sketchByProbability(c *Call) error {
	a := c.arguments()
	width, probability := math.Ceil(2/a.fraction()), a.fraction()
	a.require(width < 1<<53 && probability > 1e-30)
	if a.end() != nil {
		return errArguments
	}
	// The module divides two logarithms in single precision.
	depth := -math.Log2(probability)
	if probability != 0.5 && math.Abs(depth-math.Round(depth)) < 1e-4 {
		return errDepth
	}
	return c.createSketch(uint64(width), uint64(math.Ceil(depth)))
}

func sketchIncrease(c *Call) error {
	a := c.arguments()
	var amounts []uint32
	for a.require(a.more()); a.more(); {
		a.next()
		amounts = append(amounts, uint32(a.uint(0, math.MaxUint32)))
	}
	if err := a.end(); err != nil {
		return err
	}
	sketch, err := existing[*module.CountMin](c, c.Args[1])
	if err != nil {
		return err
	}
	c.Changed(c.Args[1])
	for i, amount := range amounts {
		sketch.Increase(c.Args[2+2*i], amount)
	}
	return nil
}

func sketchMerge(c *Call) error {
	a := c.arguments()
	count := a.uint(1, int64(len(a.rest)-1))
	if a.failed {
		return errArguments
	}
	sources, weights := make([]*module.CountMin, count), make([]uint32, count)
	sketch, err := existing[*module.CountMin](c, c.Args[1])
	for i := 0; i < len(sources) && err == nil; i++ {
		sources[i], err = existing[*module.CountMin](c, a.next())
	}
	if err != nil {
		return err
	}
	weighted := a.accept("WEIGHTS")
	for i := range weights {
		weights[i] = 1
		if weighted {
			weights[i] = uint32(a.uint(0, math.MaxUint32))
		}
	}
	if err := a.end(); err != nil {
		return err
	} else if !sketch.Merge(sources, weights) {
		return errMerge
	}
	c.Changed(c.Args[1])
	return nil
}
