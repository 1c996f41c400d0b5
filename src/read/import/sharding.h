// Importing Shardy's meshes and shardings. In a program of one partition the shardings mean
// nothing, and are not looked at.
#pragma once

#include "ir/annotations.h"
#include "read/import/import.h"

void pn_declare_mesh(const pn_import *mesh_op);

// The sharding of an array of this type; NULL for a NULL literal.
const pn_stated_sharding *pn_read_sharding(const pn_import *import, const pn_literal *literal,
                                           pn_type type);

pn_device_groups pn_read_mesh_groups(const pn_import *import, const pn_literal *literal);

// Applies the shardings in a list: one of shardings, or one of dictionaries of attributes.
// The list may be NULL.
pn_values pn_constrain(const pn_import *import, pn_values values, const pn_literal *list);

// Applies what the op's own attribute says of its results.
pn_values pn_constrain_results(const pn_import *import, pn_values results);

// Raises if the program has several partitions, whose shardings would then be in XLA's older form.
void pn_refuse_gspmd(const pn_import *import);
