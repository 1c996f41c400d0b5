#include "cluster/messages.h"

#include <inttypes.h>

#include "base/numbers.h"

typedef struct {
  pn_engine *engine;
  const pn_channel *channel;
  const pn_collective_call *call;
  pn_message *messages;
  int count;
} batch;

static void add(batch *b, bool sends, int64_t rank, pn_pointer base, int64_t offset, int64_t size) {
  if (!size || rank == b->channel->rank) return;
  b->messages[b->count++] = (pn_message){sends, rank, base + (uint64_t)offset, size};
}

static pn_status copy_own(const batch *b, pn_pointer to, int64_t to_offset, pn_pointer from,
                          int64_t from_offset, int64_t size) {
  pn_device *device = b->channel->device;
  if (!size) return NULL;
  return device->backend->copy(device, b->call->stream, to + (uint64_t)to_offset,
                               from + (uint64_t)from_offset, size);
}

static pn_status flush(batch *b) {
  int count = b->count;
  b->count = 0;
  return count ? b->engine->exchange(b->engine, b->channel, b->call, b->messages, count) : NULL;
}

// Part r of `to` comes from member r, to which goes the part of `from` at r times `stride`.
static pn_status swap_parts(batch *b, pn_pointer to, pn_pointer from, int64_t part,
                            int64_t stride) {
  int64_t own = b->channel->rank, members = b->channel->ids.count;
  for (int64_t step = 1; step < members; step++) { // So that not all start with one member.
    int64_t source = (own + members - step) % members, target = (own + step) % members;
    add(b, false, source, to, source * part, part);
    add(b, true, target, from, target * stride, part);
  }
  return copy_own(b, to, own * part, from, own * stride, part);
}

static pn_status pass_on(batch *b) {
  const pn_collective_call *call = b->call;
  const pn_command *command = call->command;
  pn_device *device = b->channel->device;
  int64_t own = b->channel->rank, source = pn_source_rank(&command->exchange->how, own);
  for (int i = 0; i < command->call.results.count; i++) {
    int64_t size = command->call.results.at[i].size;
    if (source == own) PN_TRY(copy_own(b, call->results[i], 0, call->operands[i], 0, size));
    if (source >= 0) add(b, false, source, call->results[i], 0, size);
    if (source < 0)
      PN_TRY(device->backend->fill(device, call->stream, call->results[i], 0, 1, size));
  }
  for (int64_t rank = 0; rank < b->channel->ids.count; rank++) {
    if (pn_source_rank(&command->exchange->how, rank) != own) continue;
    for (int i = 0; i < command->call.operands.count; i++)
      add(b, true, rank, call->operands[i], 0, command->call.operands.at[i].size);
  }
  return NULL;
}

// Ragged all-to-all. Only a sender knows where its rows go, so the members first tell each other.

// Gives the device's own table, and then one that has what the others send to it.
static pn_status fetch_tables(batch *b, const pn_postbox *box) {
  pn_device *device = b->channel->device;
  int64_t size = pn_ragged_table_bytes(b->call->command), line = size / PN_RAGGED_ROW_COUNT;
  int64_t part = line / b->channel->ids.count;
  for (pn_ragged_row row = PN_SEND_SIZES; row <= PN_OUTPUT_OFFSETS; row++) {
    uint64_t offset = row * (uint64_t)line;
    PN_TRY(swap_parts(b, box->arrived + offset, b->call->operands[2] + offset, part, part));
  }
  PN_TRY(flush(b));
  PN_TRY(
      device->backend->download(device, b->call->stream, box->tables, b->call->operands[2], size));
  return device->backend->download(device, b->call->stream, (char *)box->tables + size,
                                   box->arrived, size);
}

static pn_status check_rows(const char *verb, int64_t first, int64_t count, int64_t rows) {
  if (!count || pn_ragged_rows_fit(first, count, rows)) return NULL;
  return pn_fail(PN_INVALID_ARGUMENT, "it %s %" PRId64 " rows at row %" PRId64 " of %" PRId64, verb,
                 count, first, rows);
}

static pn_status swap_rows(batch *b, const pn_postbox *box) {
  PN_TRY(fetch_tables(b, box));
  const pn_command *command = b->call->command;
  const pn_slot *slots = command->call.operands.at;
  int64_t row = command->exchange->row_bytes, columns = pn_ragged_columns(command);
  const int64_t *own = box->tables, *arrived = own + PN_RAGGED_ROW_COUNT * columns;
  pn_pointer input = b->call->operands[1], output = b->call->results[0];
  for (int64_t c = 0; c < columns; c++) {
    int64_t rank = c / (columns / b->channel->ids.count);
    int64_t sent = own[PN_SEND_SIZES * columns + c], taken = arrived[PN_SEND_SIZES * columns + c];
    int64_t from = sent ? own[PN_INPUT_OFFSETS * columns + c] : 0;
    int64_t to = taken ? arrived[PN_OUTPUT_OFFSETS * columns + c] : 0;
    PN_TRY(check_rows("sends", from, sent, slots[1].size / row));
    PN_TRY(check_rows("receives", to, taken, slots[0].size / row));
    if (rank == b->channel->rank)
      PN_TRY(copy_own(b, output, to * row, input, from * row, sent * row));
    add(b, false, rank, output, to * row, taken * row);
    add(b, true, rank, input, from * row, sent * row);
  }
  return NULL;
}

int64_t pn_most_messages(const pn_command *command) {
  int64_t arrays = pn_max(command->call.operands.count, command->call.results.count);
  return 2 *
         pn_max(arrays * pn_group_size(&command->exchange->how.groups), pn_ragged_columns(command));
}

static pn_status swap_arrays(batch *b) {
  const pn_command *command = b->call->command;
  for (int i = 0; i < command->call.results.count; i++) {
    int64_t part = command->call.results.at[i].size / b->channel->ids.count;
    PN_TRY(swap_parts(b, b->call->results[i], b->call->operands[i], part,
                      command->exchange->how.kind == PN_ALL_TO_ALL ? part : 0));
  }
  return NULL;
}

pn_status pn_carry_out(pn_engine *engine, const pn_channel *channel, const pn_collective_call *call,
                       const pn_postbox *box) {
  const pn_collective *how = &call->command->exchange->how;
  bool is_native = pn_combines(how) || how->kind == PN_ALL_GATHER || how->kind == PN_BROADCAST;
  if (is_native && engine->collective) return engine->collective(engine, channel, call);
  batch b = {engine, channel, call, box->messages, 0};
  switch (how->kind) {
  case PN_ALL_GATHER:
  case PN_ALL_TO_ALL: PN_TRY(swap_arrays(&b)); break;
  case PN_PERMUTE:
  case PN_BROADCAST: PN_TRY(pass_on(&b)); break;
  case PN_RAGGED_ALL_TO_ALL: PN_TRY(swap_rows(&b, box)); break;
  default: return pn_fail(PN_FAILED_PRECONDITION, "the program was compiled for another transport");
  }
  return flush(&b);
}
