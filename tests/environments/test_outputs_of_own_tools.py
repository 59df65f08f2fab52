from spanmend.environments.own_tools.outputs import values_of


def test_a_model_has_the_same_values_as_python_and_as_json():
    assert values_of("[Order(id=1, gift=False)]") == values_of('[{"id": 1, "gift": false}]')
    assert values_of("Paris(France)") != values_of("Lyon(France)")
