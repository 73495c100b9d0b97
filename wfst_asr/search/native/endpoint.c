/* Finds where an utterance of a stream ends. */
#include "search/native/search.h"
#include "search/native/spans.h"

/* Both are multiples of `endpoint_frames`, and keep a stream's memory flat. Silence with no word before it is cut at
 * the first length. Past the second, the longer an utterance is, the shorter the silence that ends it. */
enum { MAX_LEADING_SILENCE = 30, LONG_UTTERANCE = 200 };

/* Both return the frame after the last speech, or 0. A CTC model is asked itself, as a grammar's path has only blanks
 * for speech that it cannot follow; a transducer is asked in its steps. */
static int32_t ctc_speech_end(Search *search) {
    if (!search->predictor && !search->all_on_blank && !search->graph.is_silence[search->labels->column])
        search->speech_end = search->frame;
    return search->speech_end;
}

static int32_t hmm_speech_end(const Search *search) {
    int32_t next_unit_frame = search->frame;
    for (int32_t i = search->current.at->backpointer; i; i = search->backpointers[i].previous) {
        const Backpointer *step = search->backpointers + i;
        if (is_speech(&search->graph, step))
            return next_unit_frame;
        if (has_unit(step))
            next_unit_frame = step->frame;
    }
    return 0;
}

bool at_endpoint(Search *search, int32_t endpoint_frames) {
    const int64_t speech_end = is_ctc(&search->graph) ? ctc_speech_end(search) : hmm_speech_end(search);
    const int64_t frames = (int64_t)search->frame + search->n_flat, silence = frames - speech_end;
    if (!speech_end)
        return silence >= MAX_LEADING_SILENCE * (int64_t)endpoint_frames;
    return silence >= endpoint_frames ||
           (double)silence * frames >= LONG_UTTERANCE * (double)endpoint_frames * endpoint_frames;
}
