/* Extensions cannot call each other, so this one compiles the search's automaton of phrases too. */
#include "search/native/phrases.c"
