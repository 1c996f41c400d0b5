// Collectives that an engine has no call for, as messages between pairs of devices.
#pragma once

#include "cluster/engine.h"

// Room for one device's messages, and for the tables of a ragged all-to-all.
typedef struct {
  pn_message *messages;
  int64_t *tables;    // On the host, twice as large as a command's table.
  pn_pointer arrived; // On the device, as large as that table.
} pn_postbox;

int64_t pn_most_messages(const pn_command *command); // That one device sends and receives.

// A permute may leave out the operands where it sends nothing, and the results where nothing comes.
pn_status pn_carry_out(pn_engine *engine, const pn_channel *channel, const pn_collective_call *call,
                       const pn_postbox *box);
