/* Reads one row of a table whose columns the strict reader has already settled.
 * It never reports an error: whatever it is unsure of, it leaves to the strict reader. */
#ifndef VERIFIER_TABLE_H
#define VERIFIER_TABLE_H

#include "lines.h"

/* These mirror ColumnRole in table_line.py. */
enum { NUMBER_CELL, BOOLEAN_CELL, TIME_CELL, MEMBER_CELL, TEXT_CELL, UNREAD_CELL, EMPTY_CELL };
enum { LONGEST_CELL = 48 };

typedef struct {
    int32_t role, column; /* a negative column is read but not kept */
    int32_t shares_cell;  /* it follows the value before it after one space */
} TableValue;

typedef struct {
    const char *values, *prefix;
    int64_t count, prefix_length;
    long long needed;
    char delimiter; /* a space stands for any run of them */
    char mark;      /* the decimal one; 0 while no number has shown it */
} Table;

INLINE TableValue table_value(const Table *table, int64_t index) {
    TableValue value;
    memcpy(&value, table->values + index * (int64_t)sizeof value, sizeof value);
    return value;
}

INLINE const char *past_blanks(const char *p) {
    while (*p == ' ') p++;
    return p;
}

INLINE const char *past_line_end(const char *p) {
    p += *p == '\r';
    return *p == '\n' ? p + 1 : NULL;
}

INLINE bool ends_value(const Table *table, char c) { return c == table->delimiter || c == '\n' || c == '\r' || c == ' '; }

/* Respells a quoted number, a decimal comma, a plus sign or a D exponent as JSON would have it. */
static const char *read_other_number(const Table *table, const Power *powers, const char *p, uint64_t *out) {
    if (!memcmp(p, "nan", 3) || !memcmp(p, "NaN", 3)) return *out = NAN_BITS, p + 3;
    char room[SLACK + LONGEST_CELL + 1 + SLACK] = {0}, *text = room + SLACK, *end = text;
    bool quoted = *p == '"';
    p += quoted;
    p += *p == '+' && is_digit(p[1]);
    for (; quoted ? *p != '"' : !ends_value(table, *p); p++) {
        bool is_mark = table->mark && *p == table->mark, is_letter = (*p | 0x20) == 'e' || (*p | 0x20) == 'd';
        if (end == text + LONGEST_CELL || !(is_mark || is_letter || is_digit(*p) || *p == '-' || *p == '+')) return NULL;
        *end++ = is_mark ? '.' : is_letter ? 'e' : *p;
    }
    *end = '\n';
    return read_double(text, false, powers, true, out) == end ? p + quoted : NULL;
}

INLINE const char *read_number(const Table *table, const Power *powers, const char *p, bool vector, uint64_t *out) {
    if (table->mark == '.' && is_digit(p[*p == '-'])) {
        const char *end = read_double(p, vector, powers, true, out);
        if (__builtin_expect(end && ends_value(table, *end), 1)) return end;
    }
    return read_other_number(table, powers, p, out);
}

static const char *read_boolean(const char *p, uint64_t *out) {
    if (!memcmp(p, "True", 4) || !memcmp(p, "true", 4)) return *out = UINT64_C(0x3ff0000000000000), p + 4;
    if (!memcmp(p, "False", 5) || !memcmp(p, "false", 5)) return *out = 0, p + 5;
    return NULL;
}

/* One word of plain ASCII. Marks that could make the line a comment, or blank, are left alone. */
static const char *skip_word(const Table *table, const char *p) {
    if (*p == '#' || *p == '%' || *p == '/') return NULL;
    const char *start = p;
    for (; !ends_value(table, *p); p++)
        if (*p < '!' || *p > '~' || *p == '"') return NULL;
    return p > start ? p : NULL;
}

/* Returns the start of the next line, or NULL. */
INLINE const char *read_row(const Table *table, const Power *powers, const char *p, bool vector, Row *row) {
    uint64_t unused;
    for (int64_t i = 0; i < table->count; i++) {
        TableValue value = table_value(table, i);
        if (RARELY(value.shares_cell)) {
            if (*p != ' ' || p[-1] == '"' || *past_blanks(p) == '"') return NULL;
        } else if (i && table->delimiter == ' ') {
            if (*p != ' ') return NULL;
        } else if (i) {
            if (RARELY(*p != table->delimiter) && *(p = past_blanks(p)) != table->delimiter)
                return i >= table->needed ? past_line_end(p) : NULL;
            p++;
        }
        const char *start = p = past_blanks(p);
        uint64_t *cell = value.column < 0 ? &unused : row->floats + value.column * row->pitch;
        if (__builtin_expect(value.role == NUMBER_CELL || value.role == TIME_CELL, 1)) {
            p = read_number(table, powers, p, vector, value.role == TIME_CELL ? row->time : cell);
        } else if (value.role == BOOLEAN_CELL) {
            p = read_boolean(p, cell);
        } else if (value.role != EMPTY_CELL) {
            if (value.role == TEXT_CELL && (unsigned)((*p | 0x20) - 'a') >= 26) return NULL;
            p = skip_word(table, p);
            if (p && value.role == MEMBER_CELL) row->member = start, row->member_length = (size_t)(p - start);
        }
        if (RARELY(!p)) return NULL;
    }
    p = past_blanks(p);
    return past_line_end(p + (*p == table->delimiter && table->needed == table->count));
}

#endif
