// A report as one page, with no script and nothing to fetch.
//
// The names of the program, its files, its FFI targets and the device are the user's. Whatever may
// hold one goes through pn_escaped.
#include "explain/charts.h"
#include "explain/words.h"

static const char head[] =
    "<!doctype html>\n<html lang='en'><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width'>\n"
    "<meta http-equiv='Content-Security-Policy'"
    " content=\"default-src 'none'; style-src 'unsafe-inline'; base-uri about:\">\n"
    "<style>\n"
    ":root{color-scheme:light dark;--page:#fff;--ink:#1c2128;--dim:#59636e;--rule:#dfe3e8}\n"
    "@media(prefers-color-scheme:dark){\n"
    ":root{--page:#14171c;--ink:#e6e9ed;--dim:#9aa4b0;--rule:#30363e}}\n"
    "body{font:14px/1.45 system-ui,sans-serif;max-width:1080px;margin:24px auto;padding:0 16px;\n"
    "background:var(--page);color:var(--ink);overflow-wrap:break-word}\n"
    "h1{font-size:22px;margin:0} h2{font-size:15px;margin:24px 0 6px} p{margin:6px 0}\n"
    "dl{display:flex;flex-wrap:wrap;gap:8px 40px;margin:14px 0} dd{margin:0;font-size:22px}\n"
    "dt,small,th,.dim{color:var(--dim);font-weight:400} small{display:block;font-size:12px}\n"
    ".note{border-left:3px solid #c77700;padding-left:10px}\n"
    ".pair{display:flex;flex-wrap:wrap;gap:0 24px} .pair>*{flex:1 1 400px;min-width:0}\n"
    ".wide{overflow-x:auto} .wide>*{min-width:760px}\n"
    "svg{width:100%;display:block} svg text{font-size:12px;fill:var(--dim)} svg a text{fill:#fff}\n"
    ".grid{stroke:var(--rule)} .limit{stroke:var(--dim);stroke-dasharray:5 3}\n"
    ".memory{--hue:#2a72c4} .cache{--hue:#14866d} .compute{--hue:#c25608} .latency{--hue:#8a63c9}\n"
    ".links{--hue:#b8336a}\n"
    "rect,circle{fill:var(--hue)} circle{fill-opacity:.8} circle,.edged{stroke:var(--page)}\n"
    "svg a:hover{opacity:.7} #memory rect{fill:#6b7888}\n"
    ".key{white-space:nowrap;margin-right:10px} "
    ".key::before{content:'\\25a0\\20';color:var(--hue)}\n"
    "table{border-collapse:collapse;width:100%;font-variant-numeric:tabular-nums}\n"
    "td,th{padding:4px 8px;border-bottom:1px solid var(--rule);vertical-align:top;\n"
    "text-align:right;white-space:nowrap}\n"
    ".words{text-align:left;white-space:normal} td.what{width:55%;overflow-wrap:anywhere}\n"
    "tr:target{background:#c7770030}\n"
    "</style>\n";

static void print_figure(pn_text *text, const char *name, const char *value) {
  pn_print(text, "<div><dt>%s</dt><dd>%s</dd></div>", name, value);
}

static void print_summary(pn_text *text, const pn_report *report) {
  pn_arena *arena = text->arena;
  const char *title = pn_format(arena, "%s on %s", pn_escaped(arena, report->name),
                                pn_escaped(arena, report->target.name));
  pn_print(text, "<title>%s</title>\n<h1>%s</h1>\n<dl>", title, title);
  print_figure(
      text, report->open_loops ? "Predicted, with one iteration of each unknown loop" : "Predicted",
      pn_show_seconds(arena, report->seconds));
  print_figure(text, "Peak memory", pn_show_bytes(arena, (double)report->peak_bytes));
  if (*report->measured_on) {
    print_figure(text, pn_format(arena, "Measured on %s", pn_escaped(arena, report->measured_on)),
                 pn_show_seconds(arena, report->measured_seconds));
    print_figure(text, "Measured peak", pn_show_bytes(arena, (double)report->measured_peak_bytes));
  }
  if (report->devices > 1) {
    print_figure(text, "Devices", pn_format(arena, "%d", report->devices));
    print_figure(text, "Collectives", pn_show_seconds(arena, report->communication_seconds));
    print_figure(text, "Of that, exposed", pn_show_seconds(arena, report->exposed_seconds));
  }
  print_figure(text, "Steps", pn_format(arena, "%d", report->steps.count));
  pn_print(text, "</dl>\n");
  pn_sentences caveats = pn_caveats(arena, report);
  PN_EACH (caveat, caveats) pn_print(text, "<p class='note'>%s</p>\n", pn_escaped(arena, *caveat));
}

static void print_charts(pn_text *text, const pn_report *report) {
  pn_print(text,
           "<h2>Timeline</h2>\n<p class='dim'>Bound by <span class='key memory'>memory</span> "
           "<span class='key cache'>cache</span> <span class='key compute'>compute</span> "
           "<span class='key latency'>latency</span>%s</p>\n<div class='wide'>",
           report->devices > 1 ? " <span class='key links'>links</span>" : "");
  pn_draw_timeline(text, report);
  pn_print(text, "</div><div class='pair'><section><h2>Roofline</h2>\n");
  pn_draw_roofline(text, report);
  pn_print(text, "</section><section><h2>Predicted against measured</h2>\n");
  if (*report->measured_on) {
    pn_draw_accuracy(text, report);
  } else {
    pn_print(text,
             "<p class='dim'>Nothing was run. To time each step on this machine, pass "
             "<code>--measure</code> or <code>measure=True</code>.</p>\n");
  }
  pn_print(text, "</section></div>\n");
}

static void print_memory(pn_text *text, const pn_report *report) {
  pn_arena *arena = text->arena;
  pn_print(text, "<h2>Memory over time</h2>\n<p class='dim'>%s.</p>\n<div class='wide'>",
           pn_show_memory(arena, report));
  pn_draw_memory(text, report);
  pn_print(text, "</div><table id='buffers'><tr><th class='words'>Largest at the peak");
  if (report->peak_step) pn_print(text, ", in step %d", report->peak_step);
  pn_print(text, "<th class='words'>origin<th>size\n");
  PN_EACH (buffer, report->largest) {
    pn_print(text, "<tr><td class='words'>%s<td class='words'>%s<td>%s\n",
             pn_escaped(arena, buffer->type), buffer->origin,
             pn_show_bytes(arena, (double)buffer->bytes));
  }
  pn_print(text, "</table>\n");
}

static void print_step(pn_text *text, const pn_report *report, const pn_report_step *step) {
  pn_arena *arena = text->arena;
  int number = pn_step_number(report, step);
  pn_print(text, "<tr id='step%d'><td>%d<td class='words what' style='padding-left:%dpx'>", number,
           number, 8 + 20 * step->depth);
  pn_print(text, "%s <span class='dim'>(%s)</span>", pn_escaped(arena, step->operations),
           pn_escaped(arena, step->method));
  if (step->sources.count) {
    pn_print(text, "<small title='");
    PN_EACH (source, step->sources) pn_print(text, "%s\n", pn_escaped(arena, *source));
    pn_print(text, "'>at %s</small>", pn_escaped(arena, pn_show_sources(arena, step)));
  }
  if (step->unfused)
    pn_print(text, "<small>not fused %s</small>", pn_escaped(arena, step->unfused));
  pn_print(text, "<td>%s", pn_show_seconds(arena, step->seconds));
  if (*report->measured_on)
    pn_print(text, "<td>%s", pn_show_seconds(arena, step->measured_seconds));
  pn_print(text, "<td>%s", pn_show_count(arena, step->runs));
  if (pn_has_bodies(step)) {
    pn_print(text, "<td><td><td>\n");
    return;
  }
  pn_print(text, "<td>%s<td>%s<td class='words'><span class='key %s'>%s</span>\n",
           pn_show_bytes(arena, step->bytes), pn_show_count(arena, step->flops), step->bound,
           step->bound);
}

void pn_print_html(pn_text *text, const pn_report *report) {
  pn_print(text, "%s", head);
  print_summary(text, report);
  print_charts(text, report);
  print_memory(text, report);
  pn_print(text,
           "<h2>Steps</h2>\n<div class='wide'><table id='steps'><tr><th>step<th class='words'>what"
           "<th>time%s<th>runs<th>bytes<th>flops<th class='words'>bound\n",
           *report->measured_on ? "<th>measured" : "");
  PN_EACH (step, report->steps) print_step(text, report, step);
  pn_print(text, "</table></div></html>\n");
}
