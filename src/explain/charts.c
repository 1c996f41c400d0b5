#include "explain/charts.h"

#include <math.h>

#include "explain/words.h"

enum { WIDE = 1080, NARROW = 528, LEFT = 72, RIGHT = 28, TOP = 12, BOTTOM = 44 };

typedef struct {
  const char *title;
  const char *(*show)(pn_arena *, double);
  double low, high;
  bool logarithmic;
} axis;

typedef struct {
  pn_text *text;
  const pn_report *report;
  double width, height;
  axis x, y;
} chart;

static double share(const axis *a, double value) {
  value = fmin(fmax(value, a->low), a->high);
  return a->logarithmic ? log(value / a->low) / log(a->high / a->low) : value / a->high;
}

static double x_of(const chart *c, double value) {
  return LEFT + share(&c->x, value) * (c->width - LEFT - RIGHT);
}

static double y_of(const chart *c, double value) {
  return c->height - BOTTOM - share(&c->y, value) * (c->height - TOP - BOTTOM);
}

// Widens a logarithmic axis to the powers of ten around `value`.
static void include(axis *a, double value) {
  if (!(value > 0) || isinf(value)) return;
  double below = pow(10, floor(log10(value)));
  a->low = a->low > 0 ? fmin(a->low, below) : below;
  a->high = fmax(a->high, 10 * below);
}

// Tick number `n`: a power of ten, or a multiple of 1, 2 or 5 times one.
static double tick(const axis *a, int n) {
  if (a->logarithmic) return a->low * pow(10, n * ceil(log10(a->high / a->low) / 7.5));
  double unit = pow(10, floor(log10(a->high / 3))), units = a->high / unit;
  return n * unit * (units > 16 ? 5 : units > 7 ? 2 : 1);
}

static void line(const chart *c, const char *style, double x1, double y1, double x2, double y2) {
  pn_print(c->text, "<path class='%s' d='M%.1f %.1fL%.1f %.1f'/>", style, x1, y1, x2, y2);
}

static void label(const chart *c, const char *anchor, double x, double y, const char *words) {
  pn_print(c->text, "<text text-anchor='%s' x='%.1f' y='%.1f'>%s</text>", anchor, x, y, words);
}

static void begin(const chart *c, const char *id, const char *description) {
  pn_print(c->text, "<svg id='%s' viewBox='0 0 %.0f %.0f' role='group' aria-label='%s'>", id,
           c->width, c->height, description);
  double base = c->height - BOTTOM;
  for (int n = 0; tick(&c->x, n) <= 1.001 * c->x.high; n++) {
    double x = x_of(c, tick(&c->x, n));
    line(c, "grid", x, TOP, x, base);
    label(c, "middle", x, base + 16, c->x.show(c->text->arena, tick(&c->x, n)));
  }
  label(c, "middle", (c->width + LEFT - RIGHT) / 2, base + 36, c->x.title);
  if (!c->y.show) return;
  for (int n = 0; tick(&c->y, n) <= 1.001 * c->y.high; n++) {
    double y = y_of(c, tick(&c->y, n));
    line(c, "grid", LEFT, y, c->width - RIGHT, y);
    label(c, "end", LEFT - 6, y + 4, c->y.show(c->text->arena, tick(&c->y, n)));
  }
  pn_print(c->text, "<g transform='translate(12 %.0f) rotate(-90)'>", (TOP + base) / 2);
  label(c, "middle", 0, 0, c->y.title);
  pn_print(c->text, "</g>");
}

static void mark(const chart *c, const pn_report_step *step, const char *shape, const char *value) {
  int number = pn_step_number(c->report, step);
  pn_print(c->text, "\n<a href='#step%d' class='%s'><title>%d. %s: %s</title>%s</a>", number,
           step->bound, number, pn_escaped(c->text->arena, step->operations), value, shape);
}

static void bar(const chart *c, const pn_report_step *step, double start, double seconds,
                double top, double height, const char *value) {
  double left = x_of(c, start), width = x_of(c, start + seconds) - left;
  pn_text shape = {.arena = c->text->arena};
  pn_print(&shape, "<rect x='%.2f' y='%.1f' width='%.2f' height='%.1f'%s/>", left, top, width,
           height, width > 3 ? " class='edged'" : "");
  if (width > 30 && height > 16) {
    pn_print(&shape, "<text text-anchor='middle' x='%.1f' y='%.1f'>%d</text>", left + width / 2,
             top + height / 2 + 4, pn_step_number(c->report, step));
  }
  mark(c, step, shape.data, value);
}

static void dot(const chart *c, const pn_report_step *step, double x, double y, const char *value) {
  double radius = 3.5 + 8 * sqrt(step->runs * step->seconds / c->report->seconds);
  mark(c, step,
       pn_format(c->text->arena, "<circle cx='%.1f' cy='%.1f' r='%.1f'/>", x_of(c, x), y_of(c, y),
                 radius),
       value);
}

// All of a step's executions together, without those of its bodies.
static double time_spent(const pn_report_step *step, bool measured) {
  if (measured) return fmax(step->runs * step->measured_seconds, 0);
  return step->runs *
         (pn_has_bodies(step) ? step->deciding_seconds : step->seconds - step->hidden_seconds);
}

static axis time_axis(const pn_report *report) {
  double measured = 0;
  PN_EACH (step, report->steps) measured += time_spent(step, true);
  return (axis){"time, with all runs of a step side by side", pn_show_seconds, 0,
                fmax(fmax(report->seconds, measured), 1e-9), false};
}

void pn_draw_timeline(pn_text *text, const pn_report *report) {
  enum { ROW = 40 };
  int rows = *report->measured_on ? 2 : 1;
  chart c = {text, report, WIDE, TOP + rows * ROW + BOTTOM, .x = time_axis(report)};
  begin(&c, "timeline", "The time of each step, in order");
  for (int row = 0; row < rows; row++) {
    double start = 0, top = TOP + row * ROW + 4;
    label(&c, "end", LEFT - 6, top + 20, row ? "measured" : "predicted");
    PN_EACH (step, report->steps) {
      double seconds = time_spent(step, row);
      if (seconds > 0)
        bar(&c, step, start, seconds, top, ROW - 8, pn_show_seconds(text->arena, seconds));
      start += seconds;
    }
  }
  pn_print(text, "</svg>\n");
}

void pn_draw_memory(pn_text *text, const pn_report *report) {
  double peak = fmax((double)report->peak_bytes, 1), start = 0;
  chart c = {
      text, report, WIDE, 220, time_axis(report), {"", pn_show_bytes, 0, 1.15 * peak, false}};
  begin(&c, "memory", "The memory in use during each step");
  PN_EACH (step, report->steps) {
    double top = y_of(&c, (double)step->live_bytes), seconds = time_spent(step, false);
    const char *value = pn_show_bytes(text->arena, (double)step->live_bytes);
    if (seconds > 0) bar(&c, step, start, seconds, top, y_of(&c, 0) - top, value);
    start += seconds;
  }
  line(&c, "limit", LEFT, y_of(&c, peak), WIDE - RIGHT, y_of(&c, peak));
  label(&c, "end", WIDE - RIGHT, y_of(&c, peak) - 5,
        pn_format(text->arena, "%s allocated", pn_show_bytes(text->arena, peak)));
  pn_print(text, "</svg>\n");
}

static void roof(const chart *c, double flops, const char *name) {
  double bandwidth = c->report->target.memory_bandwidth, y = y_of(c, flops);
  double corner = x_of(c, flops / bandwidth);
  line(c, "limit", LEFT, y_of(c, bandwidth * c->x.low), corner, y);
  line(c, "limit", corner, y, c->width - RIGHT, y);
  label(c, "end", c->width - RIGHT, y - 5, name);
}

static bool computes(const pn_report_step *step) { return step->flops > 0 && step->bytes > 0; }

void pn_draw_roofline(pn_text *text, const pn_report *report) {
  const pn_target *target = &report->target;
  double plain = 2 * target->processors * target->f32_lanes * target->clock_hz;
  double fastest = fmax(plain, target->matrix_flops);
  chart c = {text,
             report,
             NARROW,
             340,
             {"flops for each byte", pn_show_count, .logarithmic = true},
             {"flops a second", pn_show_count, .logarithmic = true}};
  include(&c.x, 0.1);
  include(&c.x, 2 * fastest / target->memory_bandwidth);
  include(&c.y, 2 * fastest);
  PN_EACH (step, report->steps) {
    if (!computes(step)) continue;
    include(&c.x, fmax(step->flops / step->bytes, 0.01));
    include(&c.y, step->flops / step->seconds);
  }
  include(&c.y, target->memory_bandwidth * c.x.low);
  begin(&c, "roofline", "The speed of each step against the limits of the device");
  roof(&c, plain, "f32");
  if (fastest > plain) roof(&c, fastest, "bf16 products");
  PN_EACH (step, report->steps) {
    if (!computes(step)) continue;
    double speed = step->flops / step->seconds;
    dot(&c, step, step->flops / step->bytes, speed,
        pn_format(text->arena, "%s flops a second", pn_show_count(text->arena, speed)));
  }
  pn_print(text, "</svg>\n");
}

void pn_draw_accuracy(pn_text *text, const pn_report *report) {
  chart c = {text, report, NARROW, 340, .x = {"measured", pn_show_seconds, .logarithmic = true}};
  include(&c.x, report->target.launch_seconds * 2);
  PN_EACH (step, report->steps) {
    if (isnan(step->measured_seconds)) continue;
    include(&c.x, step->seconds);
    include(&c.x, step->measured_seconds);
  }
  c.y = c.x;
  c.y.title = "predicted";
  begin(&c, "accuracy", "The predicted time of each step against the measured");
  line(&c, "limit", LEFT, y_of(&c, 0), NARROW - RIGHT, TOP);
  PN_EACH (step, report->steps) {
    if (isnan(step->measured_seconds)) continue;
    dot(&c, step, step->measured_seconds, step->seconds,
        pn_format(text->arena, "%s predicted, %s measured",
                  pn_show_seconds(text->arena, step->seconds),
                  pn_show_seconds(text->arena, step->measured_seconds)));
  }
  pn_print(text, "</svg>\n");
}
