#include "doctor/exam.h"
#include "host_lab.h"

static void repeats_are_left_out_and_advice_never_hides_a_fault(void **state)
{
    struct doctor_report report = {0};

    (void)state;
    for (int i = 0; i < 2 * DOCTOR_FINDINGS_SHOWN; i++)
        doctor_report_add(&report, "routes", DOCTOR_ADVICE, exam_text("%d", i / 2).text, "");
    assert_int_equal(report.count, DOCTOR_FINDINGS_SHOWN);
    assert_false(report.shortened);

    doctor_report_add(&report, "routes", DOCTOR_ADVICE, "one more", "");
    doctor_report_add(&report, "routes", DOCTOR_FAULT, "a fault", "");
    assert_true(report.shortened);
    assert_int_equal(doctor_report_count(&report, DOCTOR_ADVICE), DOCTOR_FINDINGS_SHOWN);
    assert_int_equal(doctor_report_count(&report, DOCTOR_FAULT), 1);
    doctor_report_free(&report);
}

static void any_bytes_stay_text(void **state)
{
    struct doctor_report report = {0};

    (void)state;
    doctor_report_add(&report, "xdp", DOCTOR_FAULT, "a\n\033[2J\xff", "caf\xc3\xa9 \"b\"");
    json_t *json = doctor_report_json(&report);
    json_t *finding = json_array_get(json_object_get(json, "findings"), 0);
    assert_string_equal(json_string_value(json_object_get(finding, "text")), "a??[2J?");
    assert_string_equal(json_string_value(json_object_get(finding, "remedy")), "caf\xc3\xa9 \"b\"");
    json_decref(json);
    doctor_report_add(&report, "xdp", DOCTOR_FAULT, "\xc2\x9bJ \xc2\xa9", "");
    assert_string_equal(report.findings[1].text, "??J \xc2\xa9");
    doctor_report_free(&report);
}

static void a_name_is_one_word_in_a_remedy(void **state)
{
    (void)state;
    assert_string_equal(exam_word("eth0.7").text, "eth0.7");
    assert_string_equal(exam_word("a;b'$c").text, "'a;b'\\''$c'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(repeats_are_left_out_and_advice_never_hides_a_fault),
        cmocka_unit_test(any_bytes_stay_text),
        cmocka_unit_test(a_name_is_one_word_in_a_remedy),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
