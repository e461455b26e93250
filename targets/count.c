/* A QEMU plugin. As each process ends, it adds a line "INSTRUCTIONS SYMBOL" to the file
 * $PINCH_COUNTS for every block of code that has run. Debian has no header for plugins. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>

typedef uint64_t id;
void qemu_plugin_register_vcpu_tb_trans_cb(id, void (*)(id, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_atexit_cb(id, void (*)(id, void *), void *);
size_t qemu_plugin_tb_n_insns(const void *);
void *qemu_plugin_tb_get_insn(const void *, size_t);
const char *qemu_plugin_insn_symbol(const void *);

int qemu_plugin_version = VERSION;

static struct block {
    struct block *next;
    const char *symbol;
    uint64_t instructions, runs;
} *blocks;

static void count(unsigned cpu, void *block) {
    __atomic_add_fetch(&((struct block *)block)->runs, 1, __ATOMIC_RELAXED);
}

/* QEMU translates one block at a time. */
static void watch(id plugin, void *translated) {
    struct block *block = malloc(sizeof *block);
    const char *symbol = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(translated, 0));
    *block = (struct block){blocks, symbol ? symbol : "?", qemu_plugin_tb_n_insns(translated), 0};
    blocks = block;
    qemu_plugin_register_vcpu_tb_exec_cb(translated, count, 0, block);
}

static void report(id plugin, void *unused) {
    FILE *file = fopen(getenv("PINCH_COUNTS"), "a");
    if (!file) return;
    flock(fileno(file), LOCK_EX);
    for (struct block *block = blocks; block; block = block->next)
        fprintf(file, "%llu %s\n", (unsigned long long)(block->instructions * block->runs), block->symbol);
    fclose(file);
}

int qemu_plugin_install(id plugin, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, watch);
    qemu_plugin_register_atexit_cb(plugin, report, NULL);
    return 0;
}
