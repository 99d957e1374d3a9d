// Output files are replaced whole or not at all. The linker routes fsync through this file.
#include "support/output.h"
#include "test/unit/unit.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int sync_error;

int failing_sync(int file) __asm__("__wrap_fsync");

int failing_sync(int file) {
    (void)file;
    errno = sync_error;
    return sync_error ? -1 : 0;
}

static OutputFile text_file(const char *path, const char *text) {
    return (OutputFile){.path = path, .data = text, .size = strlen(text)};
}

static void write_pair(Job *job, void *files) {
    output_write(job, files, 2);
}

// Writes `text` to "first", and `second` with it. `words` are those of the failure, or NULL.
static void write_both(const char *text, OutputFile second, const char *words) {
    Job *job = job_create();
    Failure failure = job_run(job, write_pair, (OutputFile[]){text_file("first", text), second});
    assert_int_equal(failure, words ? FAILURE_FILE : FAILURE_NONE);
    assert_non_null(strstr(job_message(job), words ? words : ""));
    job_destroy(job);
}

static void assert_holds(const char *path, const char *text) {
    char contents[16] = "";
    int file = open(path, O_RDONLY);
    assert_true(read(file, contents, sizeof contents - 1) >= 0);
    close(file);
    assert_string_equal(contents, text);
}

static int count_files(void) {
    int count = 0;
    DIR *folder = opendir(".");
    for (const struct dirent *file; folder && (file = readdir(folder));)
        count += strcmp(file->d_name, ".") != 0 && strcmp(file->d_name, "..") != 0;
    assert_true(folder && closedir(folder) == 0);
    return count;
}

static int start_with_old_files(void **state) {
    (void)state;
    char folder[] = "XXXXXX";
    assert_true(mkdtemp(folder) && chdir(folder) == 0);
    write_both("old", text_file("second", "old"), NULL);
    return 0;
}

static void assert_old_files(void) {
    assert_holds("first", "old");
    assert_holds("second", "old");
}

static int fill_disk(int file, const void *data) {
    (void)data;
    return write_all(file, "ha", 2) ? EIO : ENOSPC;
}

static void a_full_disk_changes_nothing(void **state) {
    (void)state;
    write_both("new", (OutputFile){"second", .write = fill_disk}, "'second': No space left");
    sync_error = ENOSPC;
    write_both("new", text_file("second", "new"), "'first': No space left");
    sync_error = 0;
    assert_old_files();
    assert_int_equal(count_files(), 2);
}

static int die_half_way(int file, const void *data) {
    return fill_disk(file, data) + raise(SIGKILL);
}

static void a_killed_process_changes_nothing(void **state) {
    (void)state;
    pid_t child = fork();
    if (child == 0)
        write_both("new", (OutputFile){"second", .write = die_half_way}, NULL);
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_old_files();
    write_both("new", text_file("second", "new"), NULL);
    assert_holds("second", "new");
}

static void links_and_permissions_stay(void **state) {
    (void)state;
    assert_int_equal(chmod("second", 0640), 0);
    assert_int_equal(symlink("second", "link"), 0);
    write_both("new", text_file("link", "new"), NULL);
    assert_holds("second", "new");
    struct stat status;
    assert_true(lstat("link", &status) == 0 && S_ISLNK(status.st_mode));
    assert_true(stat("second", &status) == 0 && (status.st_mode & 0777) == 0640);
}

static void only_a_regular_file_is_replaced(void **state) {
    (void)state;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    write_both("new", text_file("pipe", "new"), "'pipe': this is not a regular file");
    assert_int_equal(symlink("loop", "loop"), 0);
    write_both("new", text_file("loop", "new"), "'loop': Too many levels");
    write_both("new", text_file("absent/file", "new"), "'absent/file': No such file");
    assert_old_files();
    assert_int_equal(count_files(), 4);
}

static void a_name_may_be_as_long_as_any(void **state) {
    (void)state;
    char name[NAME_MAX + 1] = "";
    memset(name, 'n', NAME_MAX);
    write_both("new", text_file(name, "new"), NULL);
    assert_holds(name, "new");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_full_disk_changes_nothing, start_with_old_files),
        cmocka_unit_test_setup(a_killed_process_changes_nothing, start_with_old_files),
        cmocka_unit_test_setup(links_and_permissions_stay, start_with_old_files),
        cmocka_unit_test_setup(only_a_regular_file_is_replaced, start_with_old_files),
        cmocka_unit_test_setup(a_name_may_be_as_long_as_any, start_with_old_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
