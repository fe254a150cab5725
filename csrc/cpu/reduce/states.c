// Sums for accumulators' states, which must be exact, where a result need only round correctly.
// Balls mostly keep radius 0 over a short run, so they are checked after each, and only a run that
// gave one a radius is summed again, exactly.
#include "core/ops/state.h"
#include "cpu/reduce/job.h"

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

// The centre of a ball, which is its value when the radius is 0.
typedef struct {
    double high, low;
} Centre;

static Centre centre_at(const Strip *strip, int ball, int lane) {
    return (Centre){real_at(strip, BALLS[ball], lane), real_at(strip, BALLS[ball] + 1, lane)};
}

// Adds the centre to the sums, and empties the ball.
static void flush_ball(Sums *sums, Centre centre, Strip *strip, int ball, int lane) {
    LongAccumulator *sum = ball == 0 ? &sums->values : &sums->squares;
    long_accumulator_add(sum, double_term(centre.high));
    long_accumulator_add(sum, double_term(centre.low));
    for (int part = 0; part < 3; part++)
        set_integer_at(strip, BALLS[ball] + part, lane, 0);
}

// Tries the fast kernel first, and sums exactly what it rounded. After three such runs in a row, it
// tries the fast kernel's sums only on every 16th.
void add_run_exactly(const Job *job, Scratch *scratch, Strip *strip, const Run *run) {
    Sums *sums = &scratch->sums[0];
    Centre before[LENGTH(BALLS)] = {0};
    for (int i = 0; i < ball_count(job) && !run->fresh; i++)
        before[i] = centre_at(strip, i, run->lane);
    bool tries = strip->speculation.inexact_runs < 3 || strip->speculation.inexact_runs % 16 == 0;
    strip->needs = tries ? job->needs : job->needs & ~(NEED_SUM | NEED_SQUARES);
    job->family->along(strip, run);
    strip->needs = job->needs;
    unsigned missing = 0;
    for (int i = 0; i < ball_count(job); i++) {
        if (tries && real_at(strip, BALLS[i] + 2, run->lane) == 0)
            continue;
        flush_ball(sums, before[i], strip, i, run->lane);
        missing |= i == 0 ? NEED_SUM : NEED_SQUARES;
    }
    strip->speculation.inexact_runs = missing ? strip->speculation.inexact_runs % 1024 + 1 : 0;
    if (missing) {
        memmove(scratch->tile, run->data, (size_t)run->length * element_size(job));
        job->kernels->add_exactly(sums, job->reduction->input.dtype,
                                  missing | (job->needs & NEED_ABSOLUTE), scratch->tile,
                                  run->selection, run->length);
    }
}

void flush_sums(const Job *job, Scratch *scratch, Strip *strip, int lane, int64_t index) {
    for (int i = 0; i < ball_count(job); i++)
        flush_ball(&scratch->sums[0], centre_at(strip, i, lane), strip, i, lane);
    StateShape shape = state_shape(job->reduction->input.dtype);
    pthread_mutex_lock(job->states_lock);
    state_add_sums(state_at(job->reduction->outputs[0].data, &shape, index), &shape,
                   &scratch->sums[0]);
    pthread_mutex_unlock(job->states_lock);
}
