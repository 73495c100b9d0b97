/* What the lattice's files share. */
#pragma once
#include "lattice/native/api.h"

static inline double cost_of(const WordArc *arc) { return (double)arc->graph + arc->acoustic; }

/* A word that was spelled out may be one that the graph has. */
static inline bool say_the_same(const WordArc *a, const WordArc *b) {
    return a->spelled || b->spelled ? a->letters == b->letters && a->word >= 0 && b->word >= 0 : a->word == b->word;
}

/* repeats.c: drop the arcs that only repeat other arcs' sentences at more cost. False means that memory ran out. */
bool drop_repeats(WordLattice *lattice);
