{# Must end at the limit on depth, and not at the end of the stack. #}
{% macro deeper(level) %}{{ [deeper(level + 1)] | join }}{% endmacro %}
{{ deeper(0) }}
