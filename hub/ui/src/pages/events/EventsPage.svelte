<script lang="ts">
  import Heading from '../../parts/Heading.svelte';
  import EventList from './EventList.svelte';
</script>

<Heading title="Events" />
<EventList />
