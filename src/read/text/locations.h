// Source locations in StableHLO text. They may name aliases that are defined further on.
#pragma once

#include "base/hash.h"
#include "read/text/scanner.h"

typedef struct pn_location_text pn_location_text;

// Zero-initialise.
typedef struct {
  pn_map aliases;
  PN_LIST(pn_location_text *) uses;
} pn_locations;

// Parses "loc(...)" if it is next. Its first position will go to `target`, unless that is NULL.
void pn_parse_location(pn_scanner *scanner, pn_locations *locations, pn_source_location *target);

// Parses "#name = ...".
void pn_parse_alias(pn_scanner *scanner, pn_locations *locations);

void pn_resolve_locations(const pn_locations *locations);
