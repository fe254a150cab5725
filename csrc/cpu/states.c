// A state must be exact, where a result needs only to round rightly. Balls stay exact over a short
// stretch of elements, so they are emptied often, and only a stretch that spoiled one is read
// again.
#include <pthread.h>

#include "core/state.h"
#include "cpu/job.h"

static const Column BALLS[] = {COLUMN_SUM, COLUMN_SQUARES};

static int ball_count(const Job *job) {
    return job->needs & NEED_SQUARES ? 2 : 1;
}

bool add_exact_lane(const Job *job, const Strip *strip, int lane, const Tally *tally,
                    int64_t index) {
    for (int i = 0; i < ball_count(job); i++)
        if (real_at(strip, BALLS[i] + 2, lane) != 0)
            return false;
    StateShape shape = state_shape(job->reduction->input.dtype);
    State *state = state_at(job->reduction->outputs[0].data, &shape, index);
    state_add_tally(state, &shape, tally);
    for (int i = 0; i < ball_count(job); i++)
        for (int part = 0; part < 2; part++)
            state_add_term(state, &shape, i, double_term(real_at(strip, BALLS[i] + part, lane)));
    return true;
}

// Where run after run has spoiled its balls, only every 16th tries them again.
void take_and_drain(const Job *job, Scratch *scratch, Strip *strip, const Run *run) {
    Sums *sums = &scratch->sums[0];
    bool tries = strip->guesses.spoiled < 3 || strip->guesses.spoiled % 16 == 0;
    unsigned missing = tries ? 0 : job->needs & (NEED_SUM | NEED_SQUARES);
    strip->needs = job->needs & ~missing;
    job->family->along(strip, run);
    strip->needs = job->needs;
    for (int i = 0; i < ball_count(job); i++) {
        if (tries &&
            !take_exact_ball(i == 0 ? &sums->values : &sums->squares, strip, BALLS[i], run->lane))
            missing |= i == 0 ? NEED_SUM : NEED_SQUARES;
        for (int part = 0; part < 3; part++)
            set_integer_at(strip, BALLS[i] + part, run->lane, 0);
    }
    strip->guesses.spoiled = missing ? strip->guesses.spoiled % 1024 + 1 : 0;
    if (missing) {
        memmove(scratch->tile, run->data, (size_t)run->length * element_size(job));
        job->kernels->add_exactly(sums, job->reduction->input.dtype,
                                  missing | (job->needs & NEED_ABSOLUTE), scratch->tile,
                                  run->selection, run->length);
    }
}

void bank_drained(const Job *job, Scratch *scratch, int64_t index) {
    StateShape shape = state_shape(job->reduction->input.dtype);
    pthread_mutex_lock(job->states_lock);
    state_add_sums(state_at(job->reduction->outputs[0].data, &shape, index), &shape,
                   &scratch->sums[0]);
    pthread_mutex_unlock(job->states_lock);
}
