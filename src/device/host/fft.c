// FFTs of arrays, as transforms of their lines along one dimension after another. An inverse
// transform is a forward one between two conjugations.
//
// Lines that are too few to fill the vectors and the cores, or too long for the cache, are folded
// into matrices. Transforms of the columns, a turn, and transforms of the rows then do the job.
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/host/fourier.h"
#include "device/host/libraries.h"
#include "device/team.h"

enum { SHORTEST_FOLDED = 1024, LONGEST_UNFOLDED = 1 << 14, FEWEST_ROWS = 8, FEW_LINES = 4 };

typedef struct {
  pn_fourier_form form; // Turned if the lines are folded.
  int64_t outer, length, inner;
  int64_t rows;            // Of a folded line; otherwise 1.
  pn_fourier *fouriers[2]; // The second is for the rows of a folded line.
  void *roots;             // Those that the form needs.
} dimension;

typedef struct {
  pn_prepared base;
  pn_fft_problem problem;
  bool is_double;
  dimension dimensions[3];
} prepared_fft;

// An array seen as [outer, length, stride]. Each part of a line starts `part_step` after the last.
typedef struct {
  char *data;
  pn_fourier_lines lines;
  int64_t part_step;
} array_view;

// The transforms of every part of every line.
typedef struct {
  const prepared_fft *fft;
  const pn_fourier *fourier;
  pn_fourier_form form;
  const void *roots;
  array_view from, to;
  int64_t lines, parts;
  int jobs;
} sweep;

static int64_t complex_bytes(const prepared_fft *fft) { return fft->is_double ? 16 : 8; }

static void aim_lane(const sweep *s, array_view *view, int lane, int64_t item) {
  pn_fourier_lines *x = &view->lines;
  int64_t line = item / s->parts, across = line % x->stride;
  int64_t bytes = complex_bytes(s->fft) / (x->is_real ? 2 : 1);
  x->lines[lane] = view->data + ((line - across) * x->length + across) * bytes;
  x->firsts[lane] = item % s->parts * view->part_step;
}

// Lanes past the last item repeat it.
static pn_status transform_share(void *context, int job) {
  const sweep *s = context;
  void *room = pn_malloc((size_t)pn_fourier_room_bytes(s->fourier));
  if (!room) return pn_out_of_memory();
  int lanes = pn_fourier_lanes(s->fft->is_double);
  int64_t items = s->lines * s->parts, groups = pn_ceil_div(items, lanes);
  array_view from = s->from, to = s->to;
  for (int64_t group = groups * job / s->jobs; group < groups * (job + 1) / s->jobs; group++) {
    for (int lane = 0; lane < lanes; lane++) {
      aim_lane(s, &from, lane, pn_min(group * lanes + lane, items - 1));
      aim_lane(s, &to, lane, pn_min(group * lanes + lane, items - 1));
    }
    pn_fourier_transform(s->fourier, s->form, s->roots, &from.lines, &to.lines, room);
  }
  pn_free(room);
  return NULL;
}

static pn_status run_sweep(sweep s, int64_t length) {
  int64_t groups = pn_ceil_div(s.lines * s.parts, pn_fourier_lanes(s.fft->is_double));
  const int cycles_to_move = 8; // For each vector, which also takes one in each halving.
  int64_t cycles = groups * length * (cycles_to_move + pn_ceil_log2(length));
  s.jobs = pn_host_job_count((double)cycles, groups);
  return pn_team_run(s.jobs, transform_share, &s);
}

static array_view in_parts(array_view view, int64_t step, int64_t part_step) {
  view.lines.step = step;
  view.part_step = part_step;
  return view;
}

static pn_status run_folded(const dimension *d, sweep whole) {
  int64_t columns = d->length / d->rows;
  array_view between = {pn_malloc((size_t)(whole.lines * d->length * complex_bytes(whole.fft))),
                        .lines = {.stride = 1, .length = d->length, .period = d->length}};
  if (!between.data) return pn_out_of_memory();
  sweep down = whole, along = whole;
  down.from = in_parts(whole.from, columns, 1);
  down.to = in_parts(between, 1, d->rows);
  down.parts = columns;
  along.fourier = d->fouriers[1];
  along.form = PN_FOURIER_PLAIN;
  along.from = in_parts(between, d->rows, 1);
  along.to = in_parts(whole.to, d->rows, 1);
  along.parts = d->rows;
  pn_status status = run_sweep(down, d->rows);
  if (!status) status = run_sweep(along, columns);
  pn_free(between.data);
  return status;
}

static pn_status transform_along(const prepared_fft *fft, int64_t number, void *source,
                                 void *target) {
  const pn_fft_problem *p = &fft->problem;
  const dimension *d = &fft->dimensions[number];
  pn_fourier_lines signal = {.step = 1,
                             .stride = d->inner,
                             .length = d->length,
                             .period = d->length,
                             .conjugates = p->inverse};
  pn_fourier_lines spectrum = signal;
  if (d->form == PN_FOURIER_FROM_PAIRS || d->form == PN_FOURIER_TO_PAIRS) {
    signal.length = signal.period = d->length / 2;
    spectrum.length = spectrum.period = d->length / 2 + 1;
  } else if (p->real && number == p->rank - 1) {
    signal.is_real = true;
    spectrum.length = d->length / 2 + 1;
  }
  sweep s = {fft,
             d->fouriers[0],
             d->form,
             d->roots,
             {source, p->inverse ? spectrum : signal, 0},
             {target, p->inverse ? signal : spectrum, 0},
             d->outer * d->inner,
             .parts = 1};
  return d->rows > 1 ? run_folded(d, s) : run_sweep(s, signal.length);
}

static pn_status run(pn_prepared *prepared, const pn_routine_call *call) {
  const prepared_fft *fft = (prepared_fft *)prepared;
  void *x = (void *)call->operands[0];
  void *y = (void *)call->results[call->result_count - 1];
  int64_t last = fft->problem.rank - 1;
  if (fft->problem.real && fft->problem.inverse) {
    for (int64_t d = 0; d <= last; d++) PN_TRY(transform_along(fft, d, x, d == last ? y : x));
  } else {
    for (int64_t d = last; d >= 0; d--) PN_TRY(transform_along(fft, d, d == last ? x : y, y));
  }
  return NULL;
}

static void destroy(pn_prepared *prepared) {
  prepared_fft *fft = (prepared_fft *)prepared;
  for (dimension *d = fft->dimensions; d < fft->dimensions + fft->problem.rank; d++) {
    pn_fourier_destroy(d->fouriers[0]);
    pn_fourier_destroy(d->fouriers[1]);
    pn_free(d->roots);
  }
  pn_free(fft);
}

// It depends on the problem alone, so that every machine of a kind rounds alike.
static int64_t rows_to_fold(const dimension *d) {
  if (d->length < SHORTEST_FOLDED ||
      (d->length <= LONGEST_UNFOLDED && d->outer * d->inner >= FEW_LINES))
    return 1;
  for (int64_t rows = (int64_t)sqrt((double)d->length); rows >= FEWEST_ROWS; rows--) {
    if (d->length % rows == 0) return rows;
  }
  return 1;
}

static pn_status prepare_dimension(const prepared_fft *fft, dimension *d, bool is_real) {
  d->rows = rows_to_fold(d);
  if (d->rows == 1 && (!is_real || d->length % 2))
    return pn_fourier_create(d->length, fft->is_double, &d->fouriers[0]);
  int64_t count = d->rows > 1 ? d->length : d->length / 4 + 1;
  d->roots = pn_malloc((size_t)(count * complex_bytes(fft)));
  if (!d->roots) return pn_out_of_memory();
  if (d->rows == 1) {
    d->form = fft->problem.inverse ? PN_FOURIER_TO_PAIRS : PN_FOURIER_FROM_PAIRS;
    pn_fill_roots(d->roots, fft->is_double, 1, count, d->length);
    return pn_fourier_create(d->length / 2, fft->is_double, &d->fouriers[0]);
  }
  d->form = PN_FOURIER_TURNED;
  for (int64_t column = 0; column < d->length / d->rows; column++)
    pn_fill_roots((char *)d->roots + column * d->rows * complex_bytes(fft), fft->is_double, column,
                  d->rows, d->length);
  PN_TRY(pn_fourier_create(d->rows, fft->is_double, &d->fouriers[0]));
  return pn_fourier_create(d->length / d->rows, fft->is_double, &d->fouriers[1]);
}

pn_status pn_host_prepare_fft(const pn_routine *routine, pn_prepared **out) {
  const pn_fft_problem *p = &routine->fft;
  prepared_fft *fft = pn_malloc(sizeof *fft);
  if (!fft) return pn_out_of_memory();
  *fft = (prepared_fft){.base = {run, destroy, false},
                        .problem = *p,
                        .is_double = pn_real_dtype((pn_dtype)routine->dtype) == PN_F64};
  pn_status status = NULL;
  for (int64_t number = p->rank - 1, inner = 1; !status && number >= 0; number--) {
    dimension *d = &fft->dimensions[number];
    bool is_real = p->real && number == p->rank - 1;
    *d = (dimension){.outer = p->batch, .length = p->lengths[number], .inner = inner};
    for (int64_t i = 0; i < number; i++) d->outer *= p->lengths[i];
    status = prepare_dimension(fft, d, is_real);
    inner *= is_real ? d->length / 2 + 1 : d->length;
  }
  if (status) {
    destroy(&fft->base);
  } else {
    *out = &fft->base;
  }
  return status;
}
