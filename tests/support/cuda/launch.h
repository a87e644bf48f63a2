// Follows the kernel's text. driver.cpp calls `launch`; with PROGRAM defined, this is a program of its own.

extern "C" const long job_bytes = sizeof(Job);

extern "C" void launch(void **arguments, unsigned blocks) {
    warps::run([](void **given) { solve(*(Job *)given[0], *(Workspace **)given[1]); }, arguments, blocks);
}

#if defined(PROGRAM)

// `program BLOCKS` reads a Job, and then the arrays that it points to. In place of each address it has the
// array's size. It writes the arrays back. Each has its own allocation, so the sanitizer sees any overrun.
int main(int, char **words) {
    enum { FIELDS = sizeof(Job) / 8, FIRST_ARRAY = __builtin_offsetof(Job, start) / 8 };
    size_t sizes[FIELDS];
    void *fields[FIELDS];
    if (fread(sizes, 8, FIELDS, stdin) != FIELDS) return 1;
    memcpy(fields, sizes, sizeof(Job));
    for (int at = FIRST_ARRAY; at < FIELDS; at++) {
        if (fread(fields[at] = malloc(sizes[at]), 1, sizes[at], stdin) != sizes[at]) return 1;
    }
    Job job;
    memcpy(&job, fields, sizeof job);
    unsigned blocks = atoi(words[1]);
    void *workspaces = calloc(blocks, bytes_a_warp), *arguments[] = {&job, &workspaces};
    launch(arguments, blocks);
    for (int at = FIRST_ARRAY; at < FIELDS; at++) fwrite(fields[at], 1, sizes[at], stdout), free(fields[at]);
    free(workspaces);
}

#endif
