/* Posteriors by the forward-backward algorithm, and the other features that tell whether a word is right. */
#include <math.h>
#include <stdlib.h>

#include "common/numbers.h"
#include "lattice/native/word_arcs.h"

/* These keep the log odds finite. The weights in calibration.py are fitted to them. */
static const double LEAST_ODDS = 1e-3, LEAST_FLAT_ODDS = 0.05;

typedef struct {
    double from_start; /* the cheapest way here */
    double forward;    /* all ways here, as one cost */
    double posterior;
    int32_t frame; /* where the word before it ends */
} NodeScores;

enum { PLAIN, FLAT };

/* Of an arc, or summed over the arcs that say one word at one time. */
typedef struct {
    double posteriors[2]; /* PLAIN and FLAT */
    float slack;          /* the best path through it, above the best of all */
    float rival;          /* for a word, the same for the best rival */
} Support;

static void find_slacks(const WordArc *arcs, int32_t n, float temperature, NodeScores *nodes, double *to_end,
                        Support *of) {
    costs_to_end(arcs, n, to_end);
    nodes[0].from_start = 0;
    nodes[0].frame = 0;
    for (int32_t i = 0; i < n; i++) {
        NodeScores *node = nodes + arcs[i].target;
        double cost = nodes[arcs[i].source].from_start + cost_of(arcs + i);
        if (!i || arcs[i - 1].target != arcs[i].target || cost < node->from_start) {
            node->from_start = cost;
            node->frame = arcs[i].end;
        }
        of[i].slack = (float)((cost + to_end[arcs[i].target] - to_end[0]) / temperature);
    }
}

/* Turn the costs of the `n` arcs into one node into their shares of all ways there, and return the cost of those. */
static double normalize_shares(Support *of, int32_t n, int kind) {
    double least = INFINITY, sum = 0;
    for (int32_t i = 0; i < n; i++)
        least = min_double(of[i].posteriors[kind], least);
    for (int32_t i = 0; i < n; i++) {
        double *share = of[i].posteriors + kind;
        if (*share == INFINITY)
            *share = 0;
        else
            *share = *share == least ? 1 : exp(least - *share);
        sum += *share;
    }
    if (!(sum > 1))
        return least;
    for (int32_t i = 0; i < n; i++)
        of[i].posteriors[kind] /= sum;
    return least - log(sum);
}

/* Going forward, find each arc's share of the ways into its node; going back, share each node's posterior out so. */
static void find_posteriors(const WordArc *arcs, int32_t n, double scale, NodeScores *nodes, Support *of, int kind) {
    nodes[0].forward = 0;
    nodes[0].posterior = 0;
    for (int32_t first = 0, last = 0; first < n; first = last) {
        for (; last < n && arcs[last].target == arcs[first].target; last++) {
            const double cost = nodes[arcs[last].source].forward + scale * cost_of(arcs + last);
            of[last].posteriors[kind] = of[last].slack < REACH ? cost : INFINITY;
        }
        NodeScores *node = nodes + arcs[first].target;
        node->forward = normalize_shares(of + first, last - first, kind);
        node->posterior = last == n;
    }
    for (int32_t i = n - 1; i >= 0; i--) {
        of[i].posteriors[kind] *= nodes[arcs[i].target].posterior;
        nodes[arcs[i].source].posterior += of[i].posteriors[kind];
    }
}

static int32_t end_frame(const WordArc *arc) { return max_int(arc->end, arc->start + 1); }

/* Whether two arcs say the same, and half of the shorter one's frames are also the other's. */
static bool agree(const WordArc *a, const WordArc *b) {
    if (!say_the_same(a, b))
        return false;
    int32_t overlap = min_int(end_frame(a), end_frame(b)) - max_int(a->start, b->start);
    return 2 * overlap >= end_frame(a) - a->start || 2 * overlap >= end_frame(b) - b->start;
}

/* Return the first word of the path that ends after `frame`. */
static int32_t first_word_after(const WordArc *path, int32_t n, int32_t frame) {
    int32_t low = 0, high = n;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (end_frame(path + middle) <= frame)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Count an arc, which follows a word that ended at `frame`, for or against each word of the path that it meets. */
static void weigh(const WordArc *arc, const Support *own, int32_t frame, const WordArc *path, int32_t n,
                  Support *words) {
    const int32_t end = arc->word < 0 ? INT32_MAX : end_frame(arc);
    for (int32_t i = first_word_after(path, n, min_int(frame, arc->start)); i < n && path[i].start < end; i++) {
        int32_t middle = path[i].start + (path[i].end - path[i].start) / 2;
        if (agree(arc, path + i)) {
            words[i].posteriors[PLAIN] += own->posteriors[PLAIN];
            words[i].posteriors[FLAT] += own->posteriors[FLAT];
            words[i].slack = fminf(words[i].slack, own->slack);
        } else if (frame <= middle && middle < end) {
            words[i].rival = fminf(words[i].rival, own->slack);
        }
    }
}

static float log_odds(double p, double least) { return logf((float)((fmin(p, 1) + least) / (fmax(1 - p, 0) + least))); }

static ConfidenceFeatures features_of(const WordArc *arc, const Support *support, float temperature) {
    float misfit = fmaxf(arc->misfit, 0) / temperature, frames = (float)(arc->end - arc->start + 1);
    float units = (float)arc->units + 1;
    return (ConfidenceFeatures){
        .one = 1,
        .odds = log_odds(support->posteriors[PLAIN], LEAST_ODDS),
        .flat_odds = log_odds(support->posteriors[FLAT], LEAST_FLAT_ODDS),
        .margin = support->rival - support->slack,
        .misfit = logf(1 + misfit),
        .misfit_rate = logf(1 + misfit / frames),
        .closeness = logf(1 + arc->closeness),
        .length = logf(units),
        .pace = logf(frames / units),
        .spelled = (float)arc->spelled,
    };
}

bool confidence_features(const WordArc *arcs, int32_t n_arcs, const WordArc *path, int32_t n, float temperature,
                         ConfidenceFeatures *features) {
    size_t n_nodes = (size_t)arcs[n_arcs - 1].target + 1;
    NodeScores *nodes = malloc(n_nodes * sizeof *nodes);
    double *to_end = malloc(n_nodes * sizeof *to_end);
    Support *of = malloc(((size_t)n_arcs + (size_t)n) * sizeof *of);
    bool allocated = nodes && to_end && of;
    if (allocated) {
        Support *words = of + n_arcs;
        find_slacks(arcs, n_arcs, temperature, nodes, to_end, of);
        find_posteriors(arcs, n_arcs, 1.0 / temperature, nodes, of, PLAIN);
        find_posteriors(arcs, n_arcs, 1.0 / temperature / FLATTENING, nodes, of, FLAT);
        for (int32_t i = 0; i < n; i++)
            words[i] = (Support){.slack = REACH, .rival = REACH};
        for (int32_t i = 0; i < n_arcs; i++)
            if (of[i].slack < REACH)
                weigh(arcs + i, of + i, nodes[arcs[i].source].frame, path, n, words);
        for (int32_t i = 0; i < n; i++)
            features[i] = features_of(path + i, words + i, temperature);
        for (int32_t i = 0; i < n; i++)
            features[i].neighbours =
                (features[max_int(i - 1, 0)].flat_odds + features[min_int(i + 1, n - 1)].flat_odds) / 2;
    }
    free(nodes);
    free(to_end);
    free(of);
    return allocated;
}
