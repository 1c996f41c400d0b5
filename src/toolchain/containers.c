#include "toolchain/containers.h"

#include <elf.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/text.h"
#include "pinion/assemble.h"
#include "toolchain/nvfatbin.h"

// Clang's offload bundle, which HIP loads: this, a 64-bit count of entries, and each entry followed
// by its name. The code objects come last.
static const char bundle_magic[] = "__CLANG_OFFLOAD_BUNDLE__";

typedef struct {
  uint64_t offset, size, name_size;
} bundle_entry;

enum { BUNDLE_ALIGNMENT = 4096 };

static bool holds(pn_bytes file, uint64_t start, uint64_t size) {
  return start <= file.size && size <= file.size - start;
}

static bool read_at(pn_bytes file, uint64_t start, void *out, size_t size) {
  return holds(file, start, size) && memcpy(out, (const char *)file.data + start, size);
}

bool pn_is_elf(pn_bytes code) { return pn_starts_with(code, ELFMAG); }

static bool is_whole_elf(pn_bytes code) {
  Elf64_Ehdr elf;
  return read_at(code, 0, &elf, sizeof elf) &&
         holds(code, elf.e_shoff, (uint64_t)elf.e_shnum * elf.e_shentsize) &&
         holds(code, elf.e_phoff, (uint64_t)elf.e_phnum * elf.e_phentsize);
}

static bool is_whole_fatbin(pn_bytes code) {
  struct {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
  } header;
  return read_at(code, 0, &header, sizeof header) && holds(code, header.header_size, header.size);
}

static bool is_whole_bundle(pn_bytes code) {
  uint64_t count, at = strlen(bundle_magic);
  if (!read_at(code, at, &count, sizeof count)) return false;
  for (at += sizeof count; count; count--) {
    bundle_entry entry;
    if (!read_at(code, at, &entry, sizeof entry) || !holds(code, entry.offset, entry.size) ||
        !holds(code, at + sizeof entry, entry.name_size))
      return false;
    at += sizeof entry + entry.name_size;
  }
  return true;
}

bool pn_is_whole_code(pn_bytes code) {
  if (pn_is_elf(code)) return is_whole_elf(code);
  if (pn_starts_with(code, "\x50\xed\x55\xba")) return is_whole_fatbin(code);
  return !pn_starts_with(code, bundle_magic) || is_whole_bundle(code);
}

static pn_bytes write_bundle(pn_arena *arena, const pn_code_part *parts, int count) {
  pn_text file = {.arena = arena};
  uint64_t entries = (uint64_t)count + 1; // Clang's tools want one for the host, if only empty.
  const char **names = PN_NEW_ARRAY(arena, const char *, entries);
  size_t end = strlen(bundle_magic) + sizeof entries;
  for (int i = 0; i <= count; i++) {
    names[i] = i ? pn_format(arena, "hipv4-amdgcn-amd-amdhsa--%s", parts[i - 1].target.architecture)
                 : "host-x86_64-unknown-linux--";
    end += sizeof(bundle_entry) + strlen(names[i]);
  }
  pn_print(&file, "%s", bundle_magic);
  pn_append(&file, &entries, sizeof entries);
  for (int i = 0; i <= count; i++) {
    bundle_entry entry = {(uint64_t)pn_round_up((int64_t)end, BUNDLE_ALIGNMENT),
                          i ? parts[i - 1].code.size : 0, strlen(names[i])};
    pn_append(&file, &entry, sizeof entry);
    pn_print(&file, "%s", names[i]);
    end = entry.offset + entry.size;
  }
  static const char padding[BUNDLE_ALIGNMENT];
  for (int i = 0; i < count; i++) {
    pn_append(&file, padding, -file.size % BUNDLE_ALIGNMENT);
    pn_append(&file, parts[i].code.data, parts[i].code.size);
  }
  return pn_text_bytes(&file);
}

static pn_code_part checked_part(pn_arena *arena, const pn_chip_code *given) {
  if (!given->chip || !given->code || !given->size)
    pn_raise(arena, PN_INVALID_ARGUMENT, "each part to pack needs a chip and code");
  pn_code_part part = {.code = pn_without_byte_order_mark((pn_bytes){given->code, given->size})};
  pn_raise_if(arena, pn_target_named(given->chip, &part.target));
  bool amd = part.target.code == PN_CODE_HSACO;
  if (!amd && part.target.code != PN_CODE_CUBIN)
    pn_raise(arena, PN_UNIMPLEMENTED, "%s has no container for its code", part.target.name);
  if (!pn_is_whole_code(part.code))
    pn_raise(arena, PN_INVALID_ARGUMENT, "the code for %s is cut short", given->chip);
  Elf64_Ehdr elf = {0};
  if (pn_is_elf(part.code)) read_at(part.code, 0, &elf, sizeof elf);
  if (amd ? elf.e_machine != EM_AMDGPU : elf.e_machine && elf.e_machine != EM_CUDA) {
    pn_raise(arena, PN_INVALID_ARGUMENT, "the code for %s is not %s", given->chip,
             amd ? "an AMD code object" : "a cubin or PTX");
  }
  return part;
}

typedef struct {
  const pn_chip_code *given;
  int count;
  pn_packed_code *out;
} packing;

static void pack(pn_arena *arena, void *context) {
  const packing *job = context;
  pn_code_part *parts = PN_NEW_ARRAY(arena, pn_code_part, job->count);
  for (int i = 0; i < job->count; i++) {
    parts[i] = checked_part(arena, &job->given[i]);
    if (parts[i].target.code != parts[0].target.code) {
      pn_raise(arena, PN_INVALID_ARGUMENT, "%s and %s cannot share a file: their makers differ",
               job->given[0].chip, job->given[i].chip);
    }
  }
  pn_bytes file = parts->target.code == PN_CODE_HSACO ? write_bundle(arena, parts, job->count)
                                                      : pn_write_fatbin(arena, parts, job->count);
  void *copy = malloc(file.size);
  if (!copy) pn_raise_status(arena, pn_out_of_memory());
  *job->out = (pn_packed_code){memcpy(copy, file.data, file.size), file.size};
}

pn_status pn_pack_code(const pn_chip_code *parts, int count, pn_packed_code *out) {
  *out = (pn_packed_code){0};
  if (!parts || count < 1) return pn_fail(PN_INVALID_ARGUMENT, "packing needs at least one part");
  return pn_in_new_arena(pack, &(packing){parts, count, out});
}
