#include "decoder/native/api.h"
#include "search/native/api.h"

static double excess_of(const Record *record) { return record->cost - record[-1].cost - record->graph; }

static int32_t steps_of(const Steps *steps, const Record *record) {
    if (!steps->letters)
        return record->frame - record[-1].frame;
    return record->mark <= FIRST_UNIT ? steps->letters[FIRST_UNIT - record->mark] : 0;
}

/* Return the rate of the stretch whose excess is furthest above `rate` a step. */
static double worst_at(const Steps *steps, const Record *first, const Record *last, double rate) {
    double excess = 0, length = 0, most = 0, worst = 0;
    for (const Record *record = first; record < last; record++) {
        excess += excess_of(record), length += steps_of(steps, record);
        double above = excess - rate * length;
        if (above > most)
            most = above, worst = excess / (length + steps->slack);
        else if (above <= 0)
            excess = length = 0;
    }
    return worst;
}

Fit measure_fit(const Steps *steps, const void *path, int32_t first, int32_t last) {
    const Record *begin = (const Record *)path + first, *end = (const Record *)path + last;
    Fit fit = {0};
    /* Dinkelbach's method: the rate rises to its maximum in a few passes. */
    for (double rate; (rate = worst_at(steps, begin, end, fit.worst)) > fit.worst;)
        fit.worst = rate;
    bool sounding = false; /* an HMM's frames follow the record of its phone */
    for (const Record *record = begin; record < end; record++) {
        if (sounding || steps->letters)
            fit.excess += excess_of(record), fit.steps += steps_of(steps, record);
        if (record->mark <= FIRST_UNIT)
            fit.units += sounding = !steps->is_pause[FIRST_UNIT - record->mark];
    }
    return fit;
}
